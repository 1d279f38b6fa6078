"""Reads of shared and global memory that nothing has written."""

import pytest
from watch import Kernels, count, zeros

from warpvet import sim

# All of its bytes are the poison's, so only the history can tell that it was written.
LIKE_POISON = -1


@pytest.fixture(scope="module")
def kernels():
    return Kernels("unwritten.cu")


@pytest.mark.parametrize("block", [0, 2])
def test_gap_in_shared_memory_even_where_an_earlier_block_wrote(kernels, block):
    runs = kernels.run("shared_gap", 3, 64, zeros(192), block, 7)
    runs.faults("unwritten", "tile[63", says=f"thread 58 of block {block} reads byte 20 of shared memory")


@pytest.mark.parametrize("value", [7, 0, LIKE_POISON])
def test_filled_shared_memory(kernels, value):
    kernels.run("shared_gap", 3, 64, count(192), -1, value).is_clean(value)


def test_word_with_one_byte_missing(kernels):
    kernels.run("shared_word_from_bytes", 1, 32, zeros(32), 4).is_clean(0x01010101)
    kernels.run("shared_word_from_bytes", 1, 32, zeros(32), 3).faults("unwritten", "= word", says="byte 3 of shared")


def test_atomic_on_shared_memory_that_was_not_cleared(kernels):
    kernels.run("shared_counter", 1, 64, zeros(64), True).is_clean(64)
    kernels.run("shared_counter", 1, 64, zeros(64), False).faults("unwritten", "atomicAdd", says="byte 0 of shared")


def test_gap_in_global_memory(kernels):
    runs = kernels.run("global_gap", 1, 64, zeros(64), sim.Unwritten(zeros(64)), 5, 7)
    runs.faults("unwritten", "scratch[63", says="thread 58 of block 0 reads byte 20 of argument 1")


@pytest.mark.parametrize("value", [7, 0, LIKE_POISON])
def test_filled_global_memory(kernels, value):
    kernels.run("global_gap", 1, 64, count(64), sim.Unwritten(zeros(64)), -1, value).is_clean(value)


def test_atomic_on_an_output_that_was_not_cleared(kernels):
    kernels.run("global_counter", 2, 32, zeros(1)).is_clean(64)
    runs = kernels.run("global_counter", 2, 32, sim.Unwritten(zeros(1)))
    runs.faults("unwritten", "atomicAdd", says="byte 0 of argument 0")


def test_input_may_look_like_the_poison(kernels):
    kernels.run("copy", 1, 32, sim.Unwritten(zeros(32)), zeros(32) + LIKE_POISON).is_clean(LIKE_POISON)


def test_unwritten_tensor_that_is_also_an_earlier_argument(kernels):
    both = zeros(32)
    kernels.run("copy", 1, 32, both, sim.Unwritten(both)).faults("unwritten", "in[")


def test_unwritten_view_spares_the_rest_of_its_storage(kernels):
    halves = count(64)
    kernels.run("copy", 1, 32, sim.Unwritten(halves[32:]), halves[:32]).is_clean(count(32))


def test_mbarrier_that_was_not_initialised(kernels):
    kernels.run("uninitialised_mbarrier", 1, 1, None, True).is_clean()
    runs = kernels.run("uninitialised_mbarrier", 1, 1, None, False)
    runs.faults("unwritten", "mbarrier_arrive", says="mbarrier at byte 0 of shared memory")
