"""The two calls of PyTorch's CUDA layer that a worker makes most, without their public wrappers' checks."""

import torch

HOOKS = "torch._C:_cuda_getCurrentRawStream torch._C:_cuda_synchronize"


def current_stream(ordinal: int) -> int:
    return torch._C._cuda_getCurrentRawStream(ordinal)


def synchronize() -> None:
    torch._C._cuda_synchronize()
