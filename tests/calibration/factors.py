"""Tensor-core inputs, as bits in no particular layout: the hardware decides what meets what."""

import numpy as np
from operands import pick
from values import FLOATS, chief_edges, floats, noise

# Each shows one side of the summation rule.
MIXES = "close wide positive sparse subnormal underflow vanishing vanishing_positive overflow edges zeros".split()


def exponents(mix, role, kind, sum_kind):
    """The least and greatest exponent of A, B or the accumulator C."""
    bias, sum_bias = FLOATS[kind].bias, FLOATS[sum_kind].bias
    reach = 5 if sum_kind == "f16" else 12
    if mix in ("wide", "sparse"):
        return -reach, reach
    if mix == "subnormal":
        # Subnormal A against large B: is a product aligned by its exponent fields, or by its value?
        return {"a": (-bias - 6, -bias + 1), "b": (bias - 4, bias), "c": (-14, -2)}[role]
    if mix == "underflow":
        middle = max(-sum_bias // 2 - 3, -bias - 3)
        return (-sum_bias - 8, -sum_bias + 1) if role == "c" else (middle - 5, middle + 2)
    if mix.startswith("vanishing"):
        # With no accumulator, sums near the least subnormal: is the alignment bounded, and has a lost sum a sign?
        middle = max((-sum_bias - FLOATS[sum_kind].fraction) // 2, -bias - 3)
        return middle - 3, middle + 1
    if mix == "overflow":
        top = min(sum_bias // 2, bias)
        return (sum_bias - 2, sum_bias) if role == "c" else (top - 2, top)
    return -1, 1


def factor(mix, role, kind, sum_kind, count):
    """`count` 32-bit words of A, B or C. tf32 keeps its 13 low bits, which the hardware must ignore."""
    kind = "f32" if kind == "tf32" else kind
    own, seed = sum_kind if role == "c" else kind, f"{mix} {role}"
    form = FLOATS[own]
    count *= 1 if own == "f32" else 2
    if mix == "small":
        # Exact sums that compress well, for the cases about layout.
        return floats(seed, own, count, 0, 1, kept=0).view(np.uint32)
    bits = floats(seed, own, count, *exponents(mix, role, kind, sum_kind))
    chance = noise(seed + " chance", count, np.uint8)
    if mix.endswith("positive"):
        bits &= form.sign - 1
    if mix == "sparse":
        bits[chance < 150] &= form.sign
    elif mix.startswith("vanishing") and role == "c":
        bits &= form.sign
    elif mix == "edges":
        # The last is a NaN only in the bits that tf32 drops.
        edges = pick(seed + " edge", [*chief_edges(own), form.infinity | 1], count)
        bits = np.where(chance < (80 if role == "c" else 14), edges, bits).astype(bits.dtype)
    elif mix == "zeros":
        # Nearly every product is -0, so that sums of -0 alone occur.
        negative = (chance < 128) if role == "c" else (chance < 8) != (role == "a")
        bits = (bits & (form.sign - 1) * (role == "b") | negative * form.sign).astype(bits.dtype)
    return bits.view(np.uint32)
