"""Languages whose launches we do not see. A GPU runs them, and their work shows in the tensors that they write."""

from warpvet.worker.languages.base import Language


class CudaPython(Language):
    name = "NVIDIA's CUDA Python"
    packages = modules_needing_gpu = ("cuda", "cuda.tile", "cuda.core")


class CuPy(Language):
    name = "CuPy"
    cache_variables = ("CUPY_CACHE_DIR",)
    packages = modules_needing_gpu = ("cupy",)


class Numba(Language):
    name = "Numba"
    packages = ("numba",)
    modules_needing_gpu = ("numba.cuda", "numba_cuda")


class PyCuda(Language):
    name = "PyCUDA"
    packages = modules_needing_gpu = ("pycuda",)
