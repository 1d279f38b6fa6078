"""Right kernels that nobody here wrote: those of TorchInductor, Liger and FlagGems, each with its problem."""
