"""CUDA and C++ through `load_inline` or `load`."""

from warpvet.worker.languages.cuda_cpp.language import CudaCpp

__all__ = ["CudaCpp"]
