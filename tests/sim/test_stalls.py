"""Kernels that never reach their end: deadlocks, endless loops, traps and assertions."""

import pytest
from watch import Kernels, count, zeros

# A deadlock must be seen for what it is, long before any budget would end it.
BUDGET = 200_000
DEFAULT_BUDGET = 2**27


@pytest.fixture(scope="module")
def kernels():
    return Kernels("stalls.cu")


def test_warps_at_different_barriers(kernels):
    kernels.run("two_barriers", 1, 64, None, 1).is_clean()
    runs = kernels.run("two_barriers", 1, 64, None, 2)
    runs.faults("deadlock", "bar.sync 1", "barrier_sync", says="thread 0 .*barrier 1.*thread 32 .*barrier 2")
    assert not any(result.finished for result in runs.results)


def test_barrier_for_more_threads_than_there_are(kernels):
    kernels.run("counted_barrier", 1, 64, None, 15, 64).is_clean()
    kernels.run("counted_barrier", 1, 64, None, 15, 96).faults("deadlock", "barrier_sync", says="barrier 15")


@pytest.mark.parametrize(("number", "threads"), [(16, 64), (1, 48)])
def test_barrier_that_cannot_exist(kernels, number, threads):
    runs = kernels.run("counted_barrier", 1, 64, None, number, threads)
    runs.faults("illegal", "barrier_sync", says=f"barrier {number} for {threads} threads")


def test_syncwarp_names_lanes_that_never_come(kernels):
    kernels.run("warp_and_block_barrier", 1, 32, None, 0xFFFF).is_clean()
    runs = kernels.run("warp_and_block_barrier", 1, 32, None, 0xFFFFFFFF)
    runs.faults("deadlock", "__syncwarp", "barrier.sync", says="lanes 0xffff0000")


def test_right_phases(kernels):
    kernels.run("phases", 1, 64, zeros(64), 64, 0, 0).is_clean(1)


def test_wrong_parity(kernels):
    kernels.run("phases", 1, 64, zeros(64), 64, 0, 1, budget=BUDGET).faults("deadlock", ", second_parity")


def test_too_few_arrivals(kernels):
    kernels.run("phases", 1, 64, zeros(64), 65, 0, 0, budget=BUDGET).faults("deadlock", ", first_parity")


def test_right_count_of_bytes(kernels):
    kernels.run("expects", 1, 64, zeros(64), count(64), 256).is_clean(count(64))


def test_more_bytes_are_expected_than_come(kernels):
    kernels.run("expects", 1, 64, zeros(64), count(64), 512, budget=BUDGET).faults("deadlock", "mbarrier_wait")


def test_fewer_bytes_are_expected_than_come(kernels):
    # The phase ends halfway through the copy, or never.
    for result in kernels.run("expects", 1, 64, zeros(64), count(64), 128, budget=BUDGET).results:
        assert result.findings[0].kind in ("deadlock", "missing-wait")


def test_spin_that_backs_off(kernels):
    kernels.run("backs_off", 1, 64, None, True).is_clean()
    kernels.run("backs_off", 1, 64, None, False, budget=BUDGET).faults("deadlock", "mbarrier_try")


def test_spin_that_gives_up_is_no_deadlock(kernels):
    kernels.run("gives_up", 1, 1, zeros(1), 5000).is_clean(1)


def test_blocks_wait_for_each_other(kernels):
    kernels.run("waits_for_neighbour", 2, 1, zeros(2), True).is_clean(1)
    kernels.run("waits_for_neighbour", 2, 1, zeros(2), False, budget=BUDGET).faults("deadlock", "load_acquire")


def test_grid_barrier_needs_every_block_to_be_resident(kernels):
    # With this much shared memory, each of the 132 multiprocessors holds one block.
    options = {"shared": 120 * 1024, "budget": BUDGET}
    kernels.run("grid_barrier", 132, 1, zeros(1), **options).is_clean(132)
    kernels.run("grid_barrier", 200, 1, zeros(1), **options).faults("deadlock", "load_acquire")


def test_loop_that_steps_over_its_end(kernels):
    runs = kernels.run("counts", 1, 64, zeros(64), 2, 101, budget=20_000)
    runs.faults("endless", "while", says="thread 37 of block 0 .* 20000 instructions")


def test_loop_that_stands_still_is_seen_without_a_budget(kernels):
    runs = kernels.run("counts", 1, 64, zeros(64), 0, 101)
    runs.faults("endless", "while", says="thread 37 of block 0")
    assert all(result.instructions < DEFAULT_BUDGET // 10 for result in runs.results)


def test_budget_is_for_each_warp(kernels):
    runs = kernels.run("counts", 1, 256, zeros(256), 1, 5000, budget=30_000)
    runs.is_clean(5000)
    assert runs.results[0].instructions > 30_000


@pytest.mark.parametrize("end", [500, 5000])
def test_warp_past_its_budget_is_stopped_though_it_would_end(kernels, end):
    kernels.run("counts", 1, 32, zeros(32), 1, end, budget=100).faults("endless", "while", says="100 instructions")


@pytest.mark.parametrize(("name", "snippet", "says"), [("traps", "__trap", "traps"), ("asserts", "assert(", "assert")])
def test_trap(kernels, name, snippet, says):
    kernels.run(name, 3, 64, None, -1).is_clean()
    kernels.run(name, 3, 64, None, 64 + 37).faults("trap", snippet, says=f"thread 37 of block 1 .*{says}")
