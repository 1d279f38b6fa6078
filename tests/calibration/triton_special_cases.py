"""Triton's narrow, f64 and block-scaled GEMMs, and its clusters, must give the fp64 result too."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import triton_kernels
from products import assert_holds, operand, unwritten
from triton.tools.tensor_descriptor import TensorDescriptor
from triton_cases import Gemm, run
from values import noise

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], dtype=torch.float64)


def scaled_operand(seed, kind, shape, block, has_e4m3_scales):
    """Its bits, its scales' bits, and the values that they stand for. Sums of their products are exact in fp32."""
    if kind == "e2m1":
        codes = torch.from_numpy(noise(seed, int(np.prod(shape)), np.uint8) % 16).reshape(shape)
        bits, values = codes[..., ::2] | codes[..., 1::2] << 4, E2M1[codes.long()]
    else:
        bits = operand(seed, kind, *shape)
        values = bits.double()
    choices = torch.from_numpy(noise(seed + " scales", values.numel() // block, np.uint8) % 4).reshape(*shape[:-1], -1)
    scales = (0x34 + 4 * choices).view(torch.float8_e4m3fn) if has_e4m3_scales else 126 + choices
    sizes = scales.double() if has_e4m3_scales else 2 ** (scales.double() - 127)
    return bits, scales, values * sizes.repeat_interleave(block, -1)


class Scaled(NamedTuple):
    kinds: tuple[str, str]
    tile: tuple[int, int, int]
    forms: tuple[str, ...]
    block: int = 32
    tiled: bool = False
    tma: bool = False

    def run(self, name, launch):
        (m, n, k), steps = self.tile, 4
        sides = zip("ab", self.kinds, (m, n), strict=True)
        parts = [
            scaled_operand(name + side, kind, (steps, rows, k), self.block, self.block == 16)
            for side, kind, rows in sides
        ]
        factors, scales, (left, right) = zip(*parts, strict=True)
        count = k // self.block
        if self.tma:
            factors = [TensorDescriptor.from_tensor(one.flatten(0, 1), list(one.shape[1:])) for one in factors]
        if self.tiled:
            scales = [
                one.view(steps, -1, 4, 32, count // 4, 4).permute(0, 1, 4, 3, 2, 5).contiguous() for one in scales
            ]
        d, constants = unwritten("f32", m, n), (*self.tile, *self.kinds, count, self.tiled, self.tma)
        launch(triton_kernels.scaled_gemm, (1,), *factors, *scales, d, steps, *constants, num_stages=3)
        return d, (left @ right.mT).sum(0), 0.0


PAIR, COPY = "tcgen05.mma.cta_group::2", "tcgen05.cp.cta_group::1"
HOPPER = {
    "e4m3": Gemm("e4m3", (64, 32, 64), "kk", ("k32.f32.e4m3.e4m3", "wgmma")),
    "e5m2_tma": Gemm("e5m2", (64, 32, 128), "kk", ("k32.f32.e5m2.e5m2", "wgmma"), tma=True),
    "s8": Gemm("s8", (64, 32, 64), "kk", ("k32.s32.s8.s8", "wgmma"), result="s32"),
    "s8_mma": Gemm("s8", (32, 32, 64), "kn", ("mma.sync.aligned.m16n8k32",), result="s32"),
    "f64": Gemm("f64", (32, 32, 16), "kn", ("m16n8k16.row.col.f64",), result="f64"),
    "cluster": Gemm("f16", (128, 128, 32), "kn", (".reqnctapercluster 4",), blocks=4),
    "cluster_tma": Gemm("f16", (256, 128, 64), "kn", (".reqnctapercluster 2",), tma=True, blocks=2),
}
BLACKWELL = {
    "e4m3": Gemm("e4m3", (128, 32, 64), "kk", ("kind::f8f6f4",)),
    "e5m2_mn_major": Gemm("e5m2", (128, 64, 64), "mn", ("kind::f8f6f4",), tma=True),
    "pair": Gemm("f16", (256, 128, 64), "kn", (PAIR, "multicast::cluster"), tma=True, blocks=2),
    "mxfp8": Scaled(("e4m3", "e5m2"), (128, 128, 128), ("kind::mxf8f6f4",)),
    "mxfp8_by_fp4": Scaled(("e4m3", "e2m1"), (128, 128, 128), ("kind::mxf8f6f4", COPY), tiled=True),
    "mxfp8_by_fp4_tma": Scaled(("e4m3", "e2m1"), (128, 128, 256), ("kind::mxf8f6f4", "bulk.tensor"), tma=True),
    "mxfp4": Scaled(("e2m1", "e2m1"), (128, 256, 128), ("kind::mxf4.", COPY), tiled=True),
    "nvfp4": Scaled(("e2m1", "e2m1"), (128, 128, 128), ("kind::mxf4nvf4", COPY), block=16, tiled=True),
}


def check(name, arch, case):
    result = run(name, arch, case)
    assert_holds(name, result.ptx, case.forms)
    return result


CASES = {
    f"triton/special/{arch}/{name}": partial(check, name, arch, case)
    for arch, cases in (("sm_90a", HOPPER), ("sm_100a", BLACKWELL))
    for name, case in cases.items()
}
