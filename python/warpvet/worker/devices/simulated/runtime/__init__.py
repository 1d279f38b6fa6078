"""Takes the place of the CUDA runtime under compiled host code, so that its launches run on the simulator."""
