"""A stage of Triton's compiler is left out only where it would give what it gave before."""

import subprocess
from unittest import mock

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend

from warpvet.worker.languages.triton.stages import reuse_stages


@triton.jit
def update(x, n, unused):
    at = tl.arange(0, 1024)
    value = tl.load(x + at, at < n)
    tl.store(x + at, value * value + tl.sum(value), at < n)


# Which arguments are multiples of 16, and the options. The second and the third change no instruction.
BUILDS = [([0], {}), ([0, 2], {}), ([0], {"num_stages": 1}), ([0, 1], {}), ([0], {"num_warps": 2})]
BUILDS += [([0], {"enable_fp_fusion": False}), ([0], {"maxnreg": 24})]


def build_all(cache):
    built = []
    with triton.knobs.cache.scope(), mock.patch("subprocess.run", wraps=subprocess.run) as run:
        triton.knobs.cache.dir = str(cache)
        for aligned, options in BUILDS:
            hints = {(index,): [["tt.divisibility", 16]] for index in aligned}
            source = triton.compiler.ASTSource(update, {"x": "*fp32", "n": "i32", "unused": "i32"}, attrs=hints)
            kernel = triton.compile(source, target=GPUTarget("cuda", 90, 32), options=options)
            built.append((kernel.asm["ptx"], kernel.asm["sass"], kernel.metadata))
    return built, sum("--gpu-name=sm_90a" in call.args[0] for call in run.call_args_list)


def test_the_same_code_is_assembled_once_and_every_kernel_is_tritons_own(tmp_path, monkeypatch):
    usual, usual_runs = build_all(tmp_path / "usual")
    for name in ("make_llir", "make_ptx", "make_cubin"):
        monkeypatch.setattr(CUDABackend, name, getattr(CUDABackend, name))
    reuse_stages()
    reused, runs = build_all(tmp_path / "reused")
    assert reused == usual
    assert (usual_runs, runs) == (len(BUILDS), len(BUILDS) - 2)
