"""Where a worker's tensors are, and where its kernels run."""
