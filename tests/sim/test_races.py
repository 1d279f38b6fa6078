"""Races in shared and global memory. One within a warp is only a departure."""

import pytest
import torch
from watch import Kernels, count, zeros

NONE, WARP, BLOCK = range(3)
OTHER_WARP, SAME_WARP = 32, 1
HAZARDS = [
    ("read_after_write", "= threadIdx.x + 1", "out[thread"),
    ("write_after_read", "out[thread", "= 0"),
    ("write_after_write", "= 0", "= threadIdx.x + 1"),
]

# Limits that docs/simulator.md states.
ONE_LANE = "of a warp's readers of one word, only one lane is remembered"
TWO_READERS = "only the last two warps that read a word are remembered"


@pytest.fixture(scope="module")
def kernels():
    return Kernels("races.cu")


def partners(distance):
    return (torch.arange(64) ^ distance) + 1


@pytest.mark.parametrize("how", [NONE, WARP])
@pytest.mark.parametrize(("name", "first", "second"), HAZARDS)
def test_hazard_between_warps(kernels, name, first, second, how):
    runs = kernels.run(name, 1, 64, zeros(64), OTHER_WARP, how)
    runs.faults("race", first, second, says=r"byte \d+ of shared memory, which thread \d+ of block 0")


@pytest.mark.parametrize(("name", "first", "second"), HAZARDS)
def test_hazard_within_a_warp(kernels, name, first, second):
    runs = kernels.run(name, 1, 64, zeros(64), SAME_WARP, NONE)
    runs.departs("race", first, second, says="of shared memory.*warp barrier")
    runs.gives(partners(SAME_WARP))


@pytest.mark.parametrize(("distance", "how"), [(OTHER_WARP, BLOCK), (SAME_WARP, WARP), (SAME_WARP, BLOCK), (0, NONE)])
@pytest.mark.parametrize("name", [name for name, *_ in HAZARDS])
def test_hazard_that_is_ordered(kernels, name, distance, how):
    kernels.run(name, 1, 64, zeros(64), distance, how).is_clean(partners(distance))


def test_global_memory_within_a_block(kernels):
    def run(distance, how):
        return kernels.run("global_read_after_write", 1, 64, zeros(64), zeros(64), distance, how)

    run(OTHER_WARP, BLOCK).is_clean(partners(OTHER_WARP))
    run(OTHER_WARP, WARP).faults("race", "+ 1", "out[thread", says=r"byte \d+ of argument 1")
    run(SAME_WARP, WARP).is_clean(partners(SAME_WARP))
    run(SAME_WARP, NONE).departs("race", "+ 1", "out[thread", says=r"byte \d+ of argument 1")


def test_race_names_both_threads_and_the_byte(kernels):
    runs = kernels.run("one_word", 1, 64, zeros(64), 3, 40, 2)
    says = r"thread (3|40) of block 0 writes byte 12 of shared memory, which thread (?!\1)(3|40) of block 0 writes"
    runs.faults("race", "tile[3] = 1", "= second_value", says=says)
    assert all(result.finished for result in runs.results)


@pytest.mark.parametrize("second", [4, 40])
def test_writes_of_one_value_do_not_race(kernels, second):
    kernels.run("one_word", 1, 64, zeros(64), 3, second, 1).is_clean(1)


def test_write_that_changes_nothing_does_not_race_with_a_read(kernels):
    kernels.run("rewrite_while_read", 1, 64, zeros(1), 1, 2).faults("race", "= again", "*out")
    kernels.run("rewrite_while_read", 1, 64, zeros(1), 1, 1).is_clean(1)


@pytest.mark.parametrize("writer", [0, 7, pytest.param(31, marks=pytest.mark.xfail(strict=True, reason=ONE_LANE))])
def test_lane_overwrites_what_its_whole_warp_has_read(kernels, writer):
    kernels.run("broadcast_then_write", 1, 32, zeros(32), writer, WARP).is_clean(1)
    kernels.run("broadcast_then_write", 1, 32, zeros(32), writer, NONE).departs("race", "= word", "word = 2")


@pytest.mark.parametrize("is_global", [False, True])
@pytest.mark.parametrize(("name", "dtype"), [("adjacent_bytes", torch.int8), ("adjacent_shorts", torch.int16)])
def test_adjacent_narrow_stores_do_not_race(kernels, name, dtype, is_global):
    kernels.run(name, 1, 64, zeros(64).to(dtype), zeros(64).to(dtype) if is_global else None).is_clean(count(64))


def test_byte_races_with_the_vector_around_it(kernels):
    kernels.run("byte_inside_vector", 1, 64, None, 16, shared=32).is_clean()
    runs = kernels.run("byte_inside_vector", 1, 64, None, 15, shared=32)
    runs.faults("race", "vectors[0]", "[byte]", says="byte 15 of shared memory")


def test_plain_read_races_with_an_atomic(kernels):
    kernels.run("atomic_and_plain", 1, 64, zeros(64), BLOCK).is_clean(64)
    kernels.run("atomic_and_plain", 1, 64, zeros(64), NONE).faults("race", "atomicAdd", "= total")


@pytest.mark.xfail(strict=True, reason=TWO_READERS)
def test_named_barrier_that_leaves_out_one_of_three_readers(kernels):
    kernels.run("forgotten_reader", 1, 128, zeros(96), 0).is_clean(1)
    kernels.run("forgotten_reader", 1, 128, zeros(96), 1).faults("race", "= word", "word = 2")


def test_blocks_write_one_word(kernels):
    kernels.run("blocks_write", 2, 1, zeros(2), 1, 1).is_clean([1, 2])
    kernels.run("blocks_write", 2, 1, zeros(1), 0, 0).is_clean(1)
    says = r"block (\d) writes byte 0 of argument 0, which thread 0 of block (?!\1)\d writes"
    kernels.run("blocks_write", 2, 1, zeros(1), 0, 1).faults("race", "out[", says=says)


def test_block_reads_what_another_writes_in_place(kernels):
    values = count(5)
    kernels.run("blocks_shift", 4, 1, zeros(4), values).is_clean([2, 3, 4, 5])
    kernels.run("blocks_shift", 4, 1, values, values).faults("race", "in[", "out[", says=r"byte \d+ of argument 0")


def test_one_block_sets_the_total_that_all_add_to(kernels):
    kernels.run("blocks_clear_and_add", 4, 1, zeros(1), False).is_clean(4)
    kernels.run("blocks_clear_and_add", 4, 1, zeros(1), True).faults("race", "*total = 5", "atomicAdd")
