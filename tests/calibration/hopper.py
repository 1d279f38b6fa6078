"""Step 1 of the calibration: an H100 is the truth for sm_90a.

CASES maps a name to a callable that raises AssertionError, or whatever the simulator raises.
"""

from functools import partial

import families
import numpy as np
import torch
from kernels import Tiled, bits_of

from warpvet import sim

ELEMENTS = {
    "u8": torch.uint8,
    "s32": torch.int32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}


def argument(given, bits):
    """`bits` is a private copy of the array in `given`."""
    if not isinstance(given, Tiled):
        return bits
    tensor = torch.from_numpy(bits.view(np.uint8)).view(ELEMENTS[given.kind])
    visible = tensor[..., : tensor.shape[-1] - given.padding]
    return sim.TensorMap(visible, given.box, swizzle=given.swizzle, nan_fill=given.nan_fill)


def simulate(case, seed):
    source, target = bits_of(case.source).copy(), bits_of(case.target).copy()
    arguments = argument(case.source, source), argument(case.target, target)
    sim.Module(case.ptx, arch="sm_90a").launch("test", case.grid, case.block, *arguments, seed=seed)
    return target


def replay(family, name, seed=0):
    recorded, case = families.load(family), families.FAMILIES[family][name]()
    title = f"{family}/{name}"
    assert name in recorded, f"{title} has no recording: run record.py {family} on an H100"
    expected, got = recorded[name].ravel(), simulate(case, seed).ravel()
    wrong = np.flatnonzero(~case.agrees(expected, got))
    digits = 2 + 2 * expected.itemsize
    lines = [
        f"  {case.describe(int(i))}: expected {expected[i]:#0{digits}x}, got {got[i]:#0{digits}x}" for i in wrong[:8]
    ]
    if lines:
        raise AssertionError("\n".join([f"{title}: {wrong.size} of {expected.size} differ from the H100's", *lines]))


CASES = {
    f"{family}/{name}": partial(replay, family, name) for family, cases in families.FAMILIES.items() for name in cases
}
