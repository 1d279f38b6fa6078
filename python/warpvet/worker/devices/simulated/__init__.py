"""The CPU, passing for a GPU whose kernels run on the simulator."""
