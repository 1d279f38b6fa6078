"""Operands for the generated GEMMs, and the checks on what comes back."""

import torch
from values import uniform

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "tf32": torch.float32, "f32": torch.float32}


def operand(seed, kind, *shape):
    """Products of these have 14 fraction bits, so an fp32 sum of hundreds is exact in any order."""
    return torch.from_numpy(uniform(seed, *shape)).to(DTYPES[kind])


def unwritten(kind, *shape):
    return torch.full(shape, torch.nan, dtype=DTYPES[kind])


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
