"""tcgen05 products for a pair of blocks, and in narrow types. Each right kernel has its faulty twins."""

import pytest
import torch
from watch import Kernels, zeros

NONE, LATE_FILL, OWN_COMMIT, REFILL, ONE_FREES, LANES_OF_THE_PAIR = range(6)
FLOATS, INTEGERS, SCALED = range(3)
F32, S32, SATURATES, UE8M0 = 1 << 4, 2 << 4, 1 << 3, 1 << 23
E4M3_ONES = 0x38383838


@pytest.fixture(scope="module")
def kernels():
    return Kernels("pairs.cu", "sm_100a")


def instruction(rows=128, a=0, b=0):
    return rows // 16 << 24 | 2 << 17 | a << 7 | b << 10


def paired(kernels, slip=NONE, rows=256, cluster=2):
    return kernels.run("paired", 2, 128, torch.zeros(2, 2, 128), slip, instruction(rows) | F32, cluster=cluster)


def narrow(kernels, kind, bits, left=E4M3_ONES, right=E4M3_ONES, start=0, scale=0, scaled_warps=0, refills=False):
    out = zeros(128) if kind == INTEGERS else torch.zeros(128)
    return kernels.run("narrow", 1, 128, out, kind, bits, left, right, start, scale, scaled_warps, refills)


def test_each_block_has_its_own_rows_and_both_halves_of_the_columns(kernels):
    paired(kernels).is_clean([[[16], [32]], [[32], [64]]])


@pytest.mark.parametrize(
    ("options", "kinds", "says"),
    [
        ({"slip": LATE_FILL}, {"missing-wait", "unwritten"}, "shared memory of block 1"),
        ({"slip": REFILL}, {"missing-wait"}, "shared memory of block 1"),
        ({"slip": OWN_COMMIT}, {"deadlock"}, "for ever"),
        ({"slip": ONE_FREES}, {"deadlock"}, "for ever"),
        ({"rows": 64}, {"illegal"}, "bad instruction descriptor"),
        ({"cluster": 1}, {"illegal"}, "works in a pair of blocks, and its cluster has 1"),
    ],
)
def test_slip_in_a_pair(kernels, options, kinds, says):
    for result in paired(kernels, **options).results:
        first = result.findings[0]
        assert first.severity == "fault" and first.kind in kinds and says in first.message, first


def test_lanes_that_are_numbered_through_the_pair(kernels):
    runs = paired(kernels, LANES_OF_THE_PAIR)
    runs.departs("tensor-memory", "load(lanes", says="past 127")
    runs.gives([[[16], [32]], [[32], [64]]])


def test_six_bit_factors(kernels):
    # All ones is -7.5 in e2m3, and -28 in e3m2.
    narrow(kernels, FLOATS, instruction(a=3, b=4) | F32, 2**32 - 1, 2**32 - 1).is_clean(32 * 7.5 * 28)


@pytest.mark.parametrize(("bits", "expected"), [(0, 2**31 - 32 * 255 * 128 + 5), (SATURATES, -(2**31))])
def test_integer_sums_wrap_or_saturate(kernels, bits, expected):
    narrow(kernels, INTEGERS, instruction(b=1) | S32 | bits, 2**32 - 1, 0x80808080, 2**31 + 5).is_clean(expected)


def test_scales(kernels):
    def scaled(bits=UE8M0, scale=0x81807F7E, **options):
        return narrow(kernels, SCALED, instruction() | bits, scale=scale, **options)

    scaled().is_clean(32 / 4)
    scaled(UE8M0 | 3 << 29 | 2 << 4, scaled_warps=4).is_clean(32 * 4 * 2)
    assert all(out.isnan().all() for out in scaled(scale=0xFF).outputs)
    scaled(scaled_warps=1).faults("unwritten", ".block_scale", says="column 32 of tensor memory")
    scaled(0).faults("illegal", ".block_scale", says="bad instruction descriptor")
    assert {result.findings[0].kind for result in scaled(refills=True).results} == {"missing-wait"}
