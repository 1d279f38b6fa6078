"""Operands for the generated GEMMs, and the checks on what comes back."""

import torch
from values import uniform

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "tf32": torch.float32, "f32": torch.float32}
DTYPES |= {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2, "s8": torch.int8, "s32": torch.int32}
DTYPES["f64"] = torch.float64


def operand(seed, kind, *shape):
    """Products of these have 14 fraction bits, so an fp32 sum of hundreds is exact in any order."""
    values = torch.from_numpy(uniform(seed, *shape))
    if kind == "s8":
        values = values * 128
    elif kind in ("e4m3", "e5m2"):
        # Quarters keep such a sum exact in the 13 fraction bits that Hopper has for it.
        values = (values * 4).round() / 4
    return values.to(DTYPES[kind])


def unwritten(kind, *shape):
    return torch.full(shape, -1 if kind == "s32" else torch.nan, dtype=DTYPES[kind])


def assert_near(name, got, expected, tolerance=0.0):
    wrong = ~((got.double() - expected).abs() <= tolerance)
    if wrong.any():
        places = [tuple(place) for place in wrong.nonzero()[:6].tolist()]
        lines = [f"  at {place}: expected {expected[place].item()}, got {got[place].item()}" for place in places]
        raise AssertionError("\n".join([f"{name}: {int(wrong.sum())} of {wrong.numel()} values are wrong", *lines]))


def assert_holds(name, ptx, forms):
    """A generator that quietly fell back to other instructions would prove nothing."""
    missing = [form for form in forms if form not in ptx]
    assert not missing, f"{name}: the PTX has no {missing}"
