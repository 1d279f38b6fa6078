"""The life cycle of tensor memory, and which of its cells a warp may use."""

import pytest
import torch
from watch import Kernels, count, zeros

NONE, RELINQUISH_FIRST, ONE_LANE_ALLOCATES, ONE_LANE_FREES, FREE_TWICE, USE_AFTER_FREE = range(6)
LANE = 1 << 16


@pytest.fixture(scope="module")
def kernels():
    return Kernels("tensor_memory.cu", "sm_100a")


def hold(kernels, sizes, kept=0, blocks=1):
    return kernels.run("hold", blocks, 32, torch.tensor(sizes, dtype=torch.int32), len(sizes), len(sizes) - kept)


def round_trip(kernels, offset=0, waits=True, meets=True):
    return kernels.run("round_trip", 1, 128, zeros(128), offset, waits, meets)


@pytest.mark.parametrize("sizes", [[32], [512], [256, 256], [256, 128, 64, 32, 32], [32] * 16], ids=str)
def test_sizes_that_fit_in_every_block(kernels, sizes):
    hold(kernels, sizes, blocks=3).is_clean()


@pytest.mark.parametrize("size", [0, 16, 48, 96, 544, 1024])
def test_bad_size(kernels, size):
    hold(kernels, [size]).faults("tensor-memory", " allocate(", says=f"allocates {size} columns.*power of two")


@pytest.mark.parametrize("sizes", [[512, 32], [256, 256, 32]], ids=str)
def test_over_512_columns(kernels, sizes):
    hold(kernels, sizes).faults("tensor-memory", " allocate(", says="32 columns.*holds 512")


def test_growing_sizes(kernels):
    hold(kernels, [32, 64]).faults("tensor-memory", " allocate(", says="64 columns.*after allocating 32")


@pytest.mark.parametrize("sizes", [[64], [128, 64]], ids=str)
def test_not_freed(kernels, sizes):
    hold(kernels, sizes, kept=1).faults("tensor-memory", " allocate(", says="64 columns.*not freed")


def test_right_life_cycle(kernels):
    kernels.run("life_cycle", 1, 32, zeros(32), NONE).is_clean(count(32))


@pytest.mark.parametrize(
    ("slip", "snippet", "says"),
    [
        (RELINQUISH_FIRST, " allocate(", "relinquished"),
        (ONE_LANE_ALLOCATES, " allocate(", "whole warp"),
        (ONE_LANE_FREES, "!= kOneLaneFrees", "whole warp"),
        (FREE_TWICE, "== kFreeTwice", "column 0 .*not allocated"),
        (USE_AFTER_FREE, "== kUseAfterFree", "column 0 .*not allocated"),
    ],
)
def test_slip_in_the_life_cycle(kernels, slip, snippet, says):
    kernels.run("life_cycle", 1, 32, zeros(32), slip).faults("tensor-memory", snippet, says=says)


def test_block_of_half_a_warp_cannot_allocate(kernels):
    kernels.run("life_cycle", 1, 16, zeros(16), NONE).faults("tensor-memory", " allocate(", says="whole warp")


def test_allocation_waits_until_there_is_room(kernels):
    kernels.run("take_turns", 1, 64, zeros(64)).is_clean(count(64))


def test_right_round_trip(kernels):
    round_trip(kernels).is_clean(count(128))


@pytest.mark.parametrize("lane", [0, 48, 64])
def test_lanes_of_another_warp(kernels, lane):
    runs = round_trip(kernels, offset=(lane - 32) * LANE)
    runs.faults("tensor-memory", "load(", says=f"thread 32 of block 0 .* lane {lane} .* lanes 32 to 63")


def test_column_past_the_allocation(kernels):
    round_trip(kernels, offset=32).faults("tensor-memory", "load(", says="thread 32 .* column 32 .*not allocated")


def test_column_that_was_not_written(kernels):
    round_trip(kernels, offset=31).faults("unwritten", "load(", says="thread 32 .* column 31 of tensor memory")


def test_allocation_does_not_keep_what_an_earlier_one_held(kernels):
    kernels.run("second_allocation", 1, 32, zeros(32), True).is_clean(2)
    kernels.run("second_allocation", 1, 32, zeros(32), False).faults("unwritten", "load(", says="column 0 of tensor")


def test_store_is_loaded_before_its_wait(kernels):
    round_trip(kernels, waits=False).faults("missing-wait", "store(", "load(", says="column 0 of tensor memory")


def test_freed_while_other_warps_use_it(kernels):
    # Which of the two it is depends on who comes first.
    for result in round_trip(kernels, meets=False).results:
        assert result.findings[0].kind in ("race", "tensor-memory")
        assert "column 0 of tensor memory" in result.findings[0].message
