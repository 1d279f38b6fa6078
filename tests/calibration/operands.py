"""Operands for one scalar instruction: edge values against each other, then seeded ones."""

from functools import cache
from itertools import product

import numpy as np
from values import FLOATS, all_edges, chief_edges, decode, floats, noise, width

# Operands that are not numbers of a PTX type. All but the predicate are held in 32 bits.
SMALL = {
    "pred": [0, 1],
    "shift": [0, 1, 5, 15, 16, 17, 31, 32, 33, 63, 64, 255, 256, 257, 0x10001, 0xFFFFFFFF],
    "place": [0, 1, 4, 8, 13, 16, 24, 31, 32, 33, 47, 63, 64, 255],
    "bit": list(range(32)),
    "step": [step % 2**32 for step in range(-5, 6)],
}


def column(values):
    return np.array(values, np.uint64)


def pick(seed, values, count):
    return column(values)[noise(seed, count) % np.uint64(len(values))]


def seeded(seed, kind, count):
    if kind in SMALL:
        return pick(seed, SMALL[kind], count)
    if kind not in FLOATS:
        # Every magnitude and both signs, or quotients and leading-zero counts would be all alike.
        shifts = pick(seed + " size", [0] * (width(kind) // 2) + [*range(width(kind))], count).astype(np.int8)
        bits = noise(seed, count, f"i{width(kind) // 8}") >> shifts
        return bits.view(f"u{bits.itemsize}").astype(np.uint64)
    form = FLOATS[kind]
    least, half = 1 - form.bias, form.bias // 2
    # In turn: ordinary values, ties in a product, integers, subnormal sums, subnormal products, and anything.
    ranges = [(-2, 1), (-2, 1), (-1, 3, form.fraction // 2 + 1), (0, 14), (least - 3, least + 1)]
    ranges += [(-half - 4, -half + 1), (least, form.bias)]
    choices = np.stack([floats(f"{seed} {i}", kind, count, *limits) for i, limits in enumerate(ranges)])
    return choices[np.arange(count) % len(ranges), np.arange(count)].astype(np.uint64)


def nearly_normal_products(kind):
    """Whether these flush depends on whether tininess is judged before rounding or after."""
    form = FLOATS[kind]
    least, one = 1 << form.fraction, form.power(0)
    pairs = [(least, one - 1), (least + 1, one - 2), (least, one + 1), (2 * least - 1, one + least)]
    return [(a | sign, b) for a, b in pairs for sign in (0, form.sign)]


def edge_rows(kinds):
    if len(kinds) == 1:
        return [(value,) for value in all_edges(kinds[0])]
    rows = list(product(*(SMALL.get(kind) or chief_edges(kind) for kind in kinds[:2])))
    if kinds[0] in FLOATS and kinds[0] == kinds[1]:
        rows += nearly_normal_products(kinds[0])
    for place, kind in enumerate(kinds[2:]):
        extra = pick(f"edge {place}", SMALL.get(kind) or chief_edges(kind), len(rows))
        rows = [(*row, int(value)) for row, value in zip(rows, extra, strict=True)]
    if kinds[0] in FLOATS and kinds == (kinds[0],) * 3:
        edges = chief_edges(kinds[0])
        rows += product([edges[i] for i in (0, 1, 5, 8, 10, 11)], repeat=3)
        rows += [(*pair, 0) for pair in nearly_normal_products(kinds[0])]
    return rows


def cancelling(kind, a, b):
    """About -a * b, so that a fused multiply-add leaves only the bits that a rounded product would lose."""
    with np.errstate(all="ignore"):
        negated = -decode(kind, a) * decode(kind, b)
        if kind == "bf16":
            return negated.astype(np.float32).view(np.uint32) >> 16
        return negated.astype(f"f{width(kind) // 8}").view(f"u{width(kind) // 8}")


@cache
def operands(kinds):
    """One row for each operand, one column for each thread."""
    if kinds[0] in ("e4m3x2", "e5m2x2"):
        return column([[byte << 8 | (byte + 37) % 256 for byte in range(256)]])
    if kinds[0].endswith("x2"):
        halves = operands(tuple(kind.removesuffix("x2") for kind in kinds))
        return halves | np.roll(halves, 37, axis=1) << np.uint64(16)
    edges = column(edge_rows(kinds)).T
    count = 96 + -edges.shape[1] % 32
    rest = np.stack([seeded(f"operand {place}", kind, count) for place, kind in enumerate(kinds)])
    if kinds[0] in FLOATS and kinds == (kinds[0],) * 3:
        rest[2, ::7] = cancelling(kinds[0], rest[0, ::7], rest[1, ::7])
    if kinds[0] in ("s8", "u8"):
        # Bytes live in wider registers, whose upper bits must be ignored.
        rest[0] |= noise("upper", count) & np.uint64(0xFF00)
    return np.concatenate([edges, rest], axis=1)
