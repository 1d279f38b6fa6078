"""CuTe's GEMMs for a pair of blocks must give the fp64 product on the simulator."""

from functools import partial

import cute_cases
import torch
from products import assert_near, operand, unwritten
from triton_special_cases import E2M1, scaled_operand

SOURCE = cute_cases.SOURCE.with_name("cute_pairs.cu")
# M, N, K, and a form that the kernel must run.
KERNELS = {
    "m256": (256, 64, 32, "tcgen05.mma m256 for a pair a from shared memory"),
    "m128_mn": (128, 64, 32, "tcgen05.mma m128 for a pair a from shared memory"),
    "cp_128x256b": (256, 64, 32, "tcgen05.cp 128x256b for a pair"),
    "cp_128x128b": (256, 64, 32, "tcgen05.cp 128x128b for a pair"),
    "cp_64x128b": (128, 64, 32, "tcgen05.cp 64x128b warpx2::02_13 for a pair"),
    "s8": (256, 64, 64, "tcgen05.mma s8 into s32"),
    "nvfp4": (256, 256, 128, "tcgen05.mma 4 ue4m3 scales a row"),
}


def check(name):
    m, n, k, form = KERNELS[name]
    if name == "nvfp4":
        bits, scales, values = scaled_operand(name, "e2m1", (m + n, k), 16, has_e4m3_scales=True)
        factors, scales = E2M1[torch.stack([bits & 15, bits >> 4], -1).flatten(1).long()], scales.float()
    else:
        factors = values = operand(name, "s8" if name == "s8" else "f16", m + n, k).double()
        scales = None
    d = unwritten("s32" if name == "s8" else "f32", m, n)
    result = cute_cases.module(SOURCE).launch(name, 2, 128, *factors.float().split([m, n]), d, scales)
    assert form in result.forms
    assert_near(name, d, values[:m] @ values[m:].T)
    return result


CASES = {f"cute_pairs/{name}": partial(check, name) for name in KERNELS}
