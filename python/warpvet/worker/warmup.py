"""Does once, before any fork, what each worker would otherwise pay for. It must make no CUDA context and no thread."""

import contextlib
import ctypes
import gc
import os
import warnings

import torch
import torch._dynamo  # Dispatch modes import it on first use.
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

from warpvet.worker import launches
from warpvet.worker.footprint import Census


def warm_up(root: str) -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    with torch.device("meta"), Census():
        layers = torch.nn.Sequential(torch.nn.Conv1d(2, 2, 1), torch.nn.LayerNorm(2), torch.nn.Linear(2, 2))
        (layers(torch.rand(1, 2, 2)) * 2).softmax(-1).mean()
    os.environ["TRITON_CACHE_DIR"] = os.path.join(root, "triton")
    if _has_driver():
        _start_triton_driver()
    # Only a head start: it hashes Triton's own files and loads the compiler.
    with contextlib.suppress(Exception):
        triton.compile(triton.compiler.ASTSource(_sample, {"values": "*fp32"}), target=GPUTarget("cuda", 90, 32))
    # The collector would otherwise touch, and so copy, every page of the parent in each worker.
    gc.freeze()


def _has_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


@triton.jit
def _sample(values):  # type: ignore[no-untyped-def]
    tl.store(values, tl.sum(tl.exp(tl.load(values + tl.arange(0, 32)))))


def _start_triton_driver() -> None:
    from triton.backends.nvidia.driver import CudaDriver

    try:
        triton.runtime.driver.set_active(CudaDriver())
    except Exception as error:
        launches.Launches.toolchain_error = f"Triton cannot build its driver: {error}"
