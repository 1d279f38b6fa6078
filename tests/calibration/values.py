"""Seeded bit patterns. Only outputs are recorded, so these must never change with a library's version."""

import hashlib
from functools import cache
from typing import NamedTuple

import numpy as np


class Format(NamedTuple):
    exponent: int
    fraction: int

    @property
    def bias(self):
        return (1 << self.exponent - 1) - 1

    @property
    def sign(self):
        return 1 << self.exponent + self.fraction

    @property
    def infinity(self):
        return self.sign - (1 << self.fraction)

    def power(self, exponent):
        return exponent + self.bias << self.fraction


FLOATS = {"f16": Format(5, 10), "bf16": Format(8, 7), "f32": Format(8, 23), "f64": Format(11, 52)}


def width(kind):
    """The bits in a PTX type."""
    if kind == "pred":
        return 1
    if kind in ("e4m3x2", "e5m2x2"):
        return 16
    return 32 if kind.endswith("x2") else int(kind.lstrip("bfstu"))


def noise(seed, count, dtype=np.uint64):
    stream = hashlib.shake_128(seed.encode()).digest(count * np.dtype(dtype).itemsize)
    return np.frombuffer(stream, dtype).copy()


def floats(seed, kind, count, low, high, kept=None):
    """Either sign, exponents from low to high (subnormal below the least), and `kept` leading fraction bits."""
    form = FLOATS[kind]
    bits = noise(seed, count)
    field = (noise(seed + " exponent", count) % np.uint64(high - low + 1)).astype(np.int64) + low + form.bias
    dropped = 0 if kept is None else max(form.fraction - kept, 0)
    fraction = (bits & np.uint64((1 << form.fraction) - (1 << dropped))) >> np.clip(-field, 0, 63).astype(np.uint64)
    exponent = np.clip(field, 0, 2 * form.bias).astype(np.uint64) << np.uint64(form.fraction)
    sign = (bits >> np.uint64(63)) * np.uint64(form.sign)
    return (sign | exponent | fraction).astype(f"u{width(kind) // 8}")


def decode(kind, bits):
    """Bit patterns as float64."""
    bits = np.asarray(bits).astype(f"u{width(kind) // 8}")
    with np.errstate(invalid="ignore"):
        if kind == "bf16":
            return (bits.astype(np.uint32) << 16).view(np.float32).astype(np.float64)
        return bits.view(f"f{bits.itemsize}").astype(np.float64)


def uniform(seed, *shape):
    """Multiples of 1/128 in [-1, 1), which f16, bf16 and tf32 all hold exactly."""
    return noise(seed, int(np.prod(shape)), np.int8).reshape(shape) / 128


@cache
def chief_edges(kind):
    """Twelve values, few enough to try in every pair."""
    if kind in FLOATS:
        form = FLOATS[kind]
        one, least, sign, infinity = form.power(0), 1 << form.fraction, form.sign, form.infinity
        quiet, signalling = infinity | least >> 1 | 5, sign | infinity | least >> 2 | 3
        finite = [0, sign, 1, sign | least - 1, least, one, sign | one + 1, infinity - 1]
        return [*finite, infinity, sign | infinity, quiet, signalling]
    top = 1 << width(kind)
    half = 1 << width(kind) // 2
    return [0, 1, 2, 7, half - 1, half, top // 3, top // 2 - 1, top // 2, top // 2 + 1, top - 2, top - 1]


@cache
def all_edges(kind):
    """Adds the places where a conversion to some other type ties, overflows or underflows."""
    found = list(chief_edges(kind))
    if kind not in FLOATS:
        near = [(1 << bit) + step for bit in (7, 8, 15, 16, 24, 31, 32, 53) for step in (-1, 0, 1)]
        ties = [(1 << bit) + step for bit in (8, 11, 24, 53) for step in (1, 3)]
        double_roundings = [(1 << 30) + (1 << 22) + 1, (1 << 62) + (1 << 54) + 1, (1 << 62) + (1 << 38) + 1]
        numbers = [*near, *ties, *double_roundings, 65504, 65519, 65520]
        found += [sign * number % (1 << width(kind)) for number in numbers for sign in (1, -1)]
        return list(dict.fromkeys(found))

    form = FLOATS[kind]
    unit = 1 << form.fraction
    sizes = [form.power(-1), form.power(0) - 1, form.power(0) | unit >> 1, form.power(1) | unit >> 2]
    for exponent in (7, 8, 15, 16, 31, 32, 63, 64, 128):
        if exponent <= form.bias:
            sizes += [form.power(exponent) - 1, form.power(exponent)]
    # e4m3, e5m2, bf16, f16, tf32 and f32: fraction bits, and the least and greatest exponents.
    for kept, least, greatest in ((3, -6, 8), (2, -14, 15), (7, -126, 127), (10, -14, 15), (10, -126, 127),
                                  (23, -126, 127)):  # fmt: skip
        if kept >= form.fraction:
            continue
        tie = unit >> kept + 1
        sizes += [form.power(0) + step for step in (tie, tie + 1, 3 * tie)]
        if greatest <= form.bias:
            sizes += [form.power(greatest + 1) - step for step in (tie, tie + 1, 3 * tie)]
        if least - kept - 1 > -form.bias:
            sizes += [form.power(least - kept - 1), form.power(least - kept - 1) + 1]
            sizes += [form.power(least) - tie, form.power(least) - 2 * tie, form.power(least) - 1]
    found += [sign | size for size in sizes for sign in (0, form.sign)]
    found += [form.sign - 1, 2 * form.sign - 1, form.infinity | 1, form.infinity | unit >> 1]
    return list(dict.fromkeys(found))
