"""The environment variables that workers get. Any other may hold a secret."""

import os
import site
from collections.abc import Iterable
from pathlib import Path

# They say where Python, compilers and libraries are, and which GPU to use.
_PASSED = """
    PATH LD_LIBRARY_PATH LIBRARY_PATH CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH CC CXX MAX_JOBS OMP_NUM_THREADS
    PYTHONHOME PYTHONNOUSERSITE PYTHONPYCACHEPREFIX PYTHONDONTWRITEBYTECODE GLIBC_TUNABLES LANG LC_ALL LC_CTYPE USER
    CUDA_HOME CUDA_PATH CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER TRITON_PTXAS_PATH TRITON_PTXAS_BLACKWELL_PATH
    TRITON_CUOBJDUMP_PATH TRITON_LIBCUDA_PATH TRITON_LIBDEVICE_PATH WARPVET_BACKEND
""".split()
# No library may start a thread before the fork.
_FIXED = {"OPENBLAS_NUM_THREADS": "1", "CUBLAS_WORKSPACE_CONFIG": ":4096:8", "PYTHONUNBUFFERED": "1"}
# Each probe and each compilation would otherwise give its memory back, and fault it in again.
_MALLOC = {"mmap_threshold": 32 << 20, "trim_threshold": 128 << 20, "top_pad": 4 << 20, "hugetlb": 1}


def values_of(names: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def for_fork_server(folder: str) -> dict[str, str]:
    """A worker can read all that its parent was started with, so the parent too gets only the short list."""
    tunables = ":".join(f"glibc.malloc.{key}={amount}" for key, amount in _MALLOC.items())
    python = {"PYTHONPATH": os.pathsep.join(python_path()), "PYTHONUSERBASE": site.getuserbase()}
    return {"GLIBC_TUNABLES": tunables} | values_of(_PASSED) | _FIXED | python | {"HOME": folder, "TMPDIR": folder}


def python_path() -> list[str]:
    """The user's, and then the folder of this very package, however it was found here."""
    package = str(Path(__file__).parents[2])
    inherited = [os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    return inherited if "-packages" in package else [*inherited, package]
