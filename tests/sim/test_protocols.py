"""Right synchronisation must not be reported, and the usual slips in it must."""

import pytest
from watch import Kernels, count, zeros


@pytest.fixture(scope="module")
def kernels():
    return Kernels("protocols.cu")


def last_block_sums(kernels, last=7, fences=True):
    return kernels.run("last_block_sums", 8, 64, zeros(1), zeros(8), zeros(1), last, fences)


def test_last_block_sums(kernels):
    last_block_sums(kernels).is_clean(36)


def test_last_block_but_one_sums(kernels):
    last_block_sums(kernels, last=6).faults("race", "parts[blockIdx", "parts[threadIdx", says="of argument 1")


def test_last_block_sums_with_no_fence(kernels):
    # A plain atomic is relaxed, so the ticket can be seen before the part.
    for result in last_block_sums(kernels, fences=False).results:
        assert {finding.kind for finding in result.findings} & {"race", "missing-fence"}


@pytest.mark.parametrize("thread_stride", [64, 32, 8], ids=["blocks", "warps", "lanes"])
def test_spin_lock(kernels, thread_stride):
    kernels.run("spin_lock", 4, 64, zeros(1), zeros(1), 0, thread_stride).is_clean(4 * 64 // thread_stride)


def test_each_block_takes_a_different_lock(kernels):
    kernels.run("spin_lock", 4, 1, zeros(1), zeros(4), 1, 1).faults("race", "*total +=", says="byte 0 of argument 0")


@pytest.mark.parametrize("blocks", [4, 150])
def test_block_waits_for_an_earlier_one(kernels, blocks):
    kernels.run("chained_scan", blocks, 1, zeros(blocks), zeros(blocks), False).is_clean(count(blocks))


def test_flag_is_raised_before_the_data_is_written(kernels):
    runs = kernels.run("chained_scan", 4, 1, zeros(4), zeros(4), True)
    runs.faults("race", "before = sums", "= before + 1", says="of argument 0")


@pytest.mark.parametrize("producer", [1, 32], ids=["same warp", "other warp"])
def test_volatile_flag_in_shared_memory(kernels, producer):
    kernels.run("volatile_flag", 1, 64, zeros(1), producer).is_clean(7)


def test_named_barriers(kernels):
    kernels.run("named_barriers", 1, 96, zeros(32), True).is_clean(10)
    kernels.run("named_barriers", 1, 96, zeros(32), False).faults("race", "tile[lane]", "tile[31", says="of shared")


def test_mbarrier_pipeline(kernels):
    kernels.run("mbarrier_pipeline", 1, 96, zeros(64), False).is_clean(36)


def test_stage_is_freed_before_it_is_read(kernels):
    runs = kernels.run("mbarrier_pipeline", 1, 96, zeros(64), True)
    runs.faults("race", "= step + 1", "out[thread", says=r"byte \d+ of shared memory")


def test_mbarrier_is_used_with_no_barrier_after_its_initialisation(kernels):
    kernels.run("mbarrier_handover", 1, 64, None, True).is_clean()
    # Which of the two it is depends on who comes first.
    for result in kernels.run("mbarrier_handover", 1, 64, None, False).results:
        assert result.findings[0].kind in ("race", "unwritten")
        assert "thread 32 of block 0 uses the mbarrier at byte 0" in result.findings[0].message


@pytest.mark.parametrize("name", ["syncwarp_in_both_branches", "syncwarp_by_halves"])
def test_syncwarp_in_divergent_code(kernels, name):
    kernels.run(name, 1, 32, zeros(32)).is_clean(1)


@pytest.mark.parametrize("staying", [64, 70, 1])
def test_threads_that_have_exited_are_not_waited_for(kernels, staying):
    kernels.run("exit_before_barrier", 1, 128, zeros(staying), staying).is_clean(1)
