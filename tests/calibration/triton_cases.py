"""Triton's GEMM and attention must give the fp64 result on the simulator, for Blackwell and for Hopper."""

from functools import partial
from typing import NamedTuple

import torch
import triton
import triton_kernels
from products import assert_holds, assert_near, operand, unwritten
from triton.tools.tensor_descriptor import TensorDescriptor

from warpvet import sim


class Gemm(NamedTuple):
    kind: str
    tile: tuple[int, int, int]
    majors: str  # Of A and then B: k, or m and n for MN-major.
    forms: tuple[str, ...]
    tma: bool = False
    warps: int = 4
    stages: int = 2
    specialise: bool = False
    result: str = "f32"
    own_maps: bool = False
    blocks: int = 1  # In a cluster.

    def run(self, name, launch):
        tile_m, tile_n, tile_k = self.tile
        # Ragged edges, and enough steps for each stage's barrier to flip twice.
        m, n, k = tile_m + 48, tile_n + 16, 2 * self.stages * tile_k + 16
        a, b = operand(f"{name} a", self.kind, m, k), operand(f"{name} b", self.kind, n, k)
        d = unwritten(self.result, m, n)
        expected = (a.double() @ b.double().T).to(d.dtype).double()
        a_mn, b_mn = (major != "k" for major in self.majors)
        a, box_a = (a.T.contiguous(), [tile_k, tile_m]) if a_mn else (a, [tile_m, tile_k])
        b, box_b = (b.T.contiguous(), [tile_k, tile_n]) if b_mn else (b, [tile_n, tile_k])
        grid = triton.cdiv(m, tile_m), triton.cdiv(n, tile_n)
        options = {"num_warps": self.warps, "num_stages": self.stages, "num_ctas": self.blocks}
        if self.own_maps:
            triton.set_allocator(lambda size, alignment, stream: d.new_empty(size, dtype=torch.int8))
            launch(triton_kernels.gemm_by_own_descriptors, grid, a, b, d, m, n, k, *self.tile, **options)
        elif self.tma:
            describe = TensorDescriptor.from_tensor
            args = describe(a, box_a), describe(b, box_b), describe(d, [tile_m, tile_n])
            constants = *self.tile, a_mn, b_mn, self.specialise
            launch(triton_kernels.gemm_by_descriptors, grid, *args, k, *constants, **options)
        else:
            launch(triton_kernels.gemm_by_pointers, grid, a, b, d, m, n, k, *self.tile, a_mn, b_mn, **options)
        return d, expected, 0.0


class Attention(NamedTuple):
    kind: str
    tile: tuple[int, int, int]  # Queries, keys and features.
    forms: tuple[str, ...]
    tma: bool = False
    warps: int = 4

    def run(self, name, launch):
        queries, keys, features = self.tile
        lengths = {"q": 2 * queries, "k": 3 * keys, "v": 3 * keys}
        q, k, v = inputs = [operand(f"{name} {part}", self.kind, rows, features) for part, rows in lengths.items()]
        out = unwritten("f32", *q.shape)
        # Sharp weights, so that a misplaced key changes the result by far more than the tolerance.
        scale = 8 / features**0.5
        expected = torch.softmax(q.double() @ k.double().T * scale, 1) @ v.double()
        if self.tma:
            boxes = [queries, features], [keys, features], [keys, features]
            inputs = map(TensorDescriptor.from_tensor, inputs, boxes)
        options = {"num_warps": self.warps, "num_stages": 2}
        launch(triton_kernels.attention, (2,), *inputs, out, len(k), scale, *self.tile, self.tma, **options)
        # The weights sum to 1 and are cut to the operands' precision; no value exceeds 1.
        return out, expected, 2.0 ** (-8 if self.kind == "bf16" else -10)


# `forms` is what the sm_100a PTX must hold.
LD, ST = "tcgen05.ld.sync.aligned.", "tcgen05.st.sync.aligned."
FULL, HALF, ASYNC = LD + "32x32b", LD + "16x32bx2", "cp.async.cg"
KERNELS = {
    "gemm_f16_swizzle_128": Gemm("f16", (128, 128, 64), "kk", (FULL, ASYNC)),
    "gemm_f16_swizzle_64": Gemm("f16", (128, 32, 32), "kn", (FULL, ASYNC), stages=3),
    "gemm_bf16_swizzle_32": Gemm("bf16", (128, 16, 16), "kn", (FULL,), stages=1),
    "gemm_bf16_mn_major": Gemm("bf16", (128, 128, 32), "mn", (FULL, ASYNC)),
    "gemm_f16_m64": Gemm("f16", (64, 64, 64), "mk", (HALF, ASYNC)),
    "gemm_f16_8_warps": Gemm("f16", (128, 64, 32), "kk", (FULL, ASYNC), warps=8),
    "gemm_f16_m256": Gemm("f16", (256, 32, 16), "kk", (FULL, ASYNC)),
    "gemm_tf32": Gemm("tf32", (128, 64, 32), "kk", (FULL, ASYNC)),
    "gemm_tf32_m64_mn_major": Gemm("tf32", (64, 32, 16), "mn", (HALF,)),
    "gemm_tma_f16_swizzle_128": Gemm("f16", (128, 128, 64), "kk", (FULL,), tma=True, stages=3),
    "gemm_tma_bf16_mn_major": Gemm("bf16", (128, 32, 32), "mn", (FULL,), tma=True),
    "gemm_tma_f16_m64_swizzle_32": Gemm("f16", (64, 16, 16), "kn", (HALF,), tma=True),
    "gemm_tma_tf32": Gemm("tf32", (128, 64, 16), "kk", (FULL,), tma=True),
    "gemm_tma_f16_result": Gemm("f16", (128, 64, 32), "kn", (LD,), tma=True, result="f16"),
    "gemm_tma_own_maps": Gemm("f16", (128, 32, 32), "kk", (FULL, "tensormap.replace"), tma=True, own_maps=True),
    "gemm_specialised": Gemm("f16", (128, 128, 64), "kk", (FULL, "setmaxnreg"), tma=True, specialise=True),
    "attention_f16": Attention("f16", (128, 64, 64), (FULL, ST + "32x32b")),
    "attention_bf16_m64": Attention("bf16", (64, 64, 32), (HALF, ST + "16x32bx2")),
    "attention_f16_8_warps": Attention("f16", (128, 64, 64), (LD, ST), warps=8),
    "attention_tf32": Attention("tf32", (128, 32, 32), (FULL, ST + "32x32b")),
    "attention_tma_bf16": Attention("bf16", (128, 128, 64), (FULL, ST + "32x32b"), tma=True),
}


def check_forms(name, arch, ptx):
    kernel = KERNELS[name]
    forms = ["cp.async.bulk.tensor.2d"] if kernel.tma else []
    if arch == "sm_90a":
        forms += ["wgmma.mma_async", f".f32.{kernel.kind}.{kernel.kind}"]
    else:
        forms += [f"tcgen05.mma.cta_group::1.kind::{'tf32' if kernel.kind == 'tf32' else 'f16'}", *kernel.forms]
    assert_holds(name, ptx, forms)


def run(name, arch, case):
    with sim.triton_target(arch) as launches:
        outcome = case.run(name, lambda kernel, grid, *args, **options: kernel[grid](*args, **options))
    assert_near(f"{name} for {arch}", *outcome)
    return launches[-1]


def check(name, arch):
    result = run(name, arch, KERNELS[name])
    check_forms(name, arch, result.ptx)
    return result


CASES = {f"triton/{arch}/{name}": partial(check, name, arch) for arch in ("sm_100a", "sm_90a") for name in KERNELS}
# Triton 3.6 cannot compile this one for sm_90a. With ordinary stores it can, but the code faults on a real H100.
del CASES["triton/sm_90a/gemm_specialised"]
