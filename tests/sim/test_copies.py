"""cp.async and TMA: results used before their wait, and buffers refilled too early."""

import pytest
from watch import Kernels, count, zeros

from warpvet import sim

NO_WAIT, FOR_THE_READ, FOR_THE_WRITE = range(3)
IN_SHARED = r"byte \d+ of shared memory"


@pytest.fixture(scope="module")
def kernels():
    return Kernels("copies.cu")


def rows(number):
    return sim.TensorMap(count(number * 64).view(number, 64), [1, 64])


def copy_and_read(kernels, commits=True, waits=True, synchronises=True, size=64):
    return kernels.run("copy_and_read", 1, 64, zeros(64), count(size), commits, waits, synchronises)


def test_copy_that_is_waited_for(kernels):
    copy_and_read(kernels).is_clean(count(64))


@pytest.mark.parametrize("step", ["commits", "waits"])
def test_barrier_does_not_wait_for_a_copy(kernels, step):
    copy_and_read(kernels, **{step: False}).faults("missing-wait", "copy_async", "out[63", says=IN_SHARED)


def test_wait_covers_only_the_threads_own_copies(kernels):
    for result in copy_and_read(kernels, synchronises=False).results:
        assert result.findings[0].kind in ("race", "missing-wait")
        assert result.findings[0].severity == "fault"


def test_copy_from_past_the_end(kernels):
    copy_and_read(kernels, size=63).faults("stray-access", "copy_async", says="thread 63 .* byte 252 of argument 1")


def test_wait_leaves_the_latest_group_in_flight(kernels):
    kernels.run("two_groups", 1, 32, zeros(32), count(32), 0).is_clean(count(32))
    runs = kernels.run("two_groups", 1, 32, zeros(32), count(32), 1)
    runs.faults("missing-wait", "tiles[1]", "out[thread", says="byte 128 of shared memory")


def test_copy_refills_what_is_still_being_read(kernels):
    kernels.run("copy_refill", 1, 64, zeros(128), count(128), True).is_clean(count(128))
    for result in kernels.run("copy_refill", 1, 64, zeros(128), count(128), False).results:
        assert result.findings[0].kind in ("race", "missing-wait")
        assert "cp.async" in result.findings[0].message and "ld.shared" in result.findings[0].message


def test_box_that_is_waited_for(kernels):
    kernels.run("box_and_read", 1, 64, zeros(64), rows(1), 64, 32).is_clean(count(64))


@pytest.mark.parametrize("waiters", [0, 32])
def test_box_is_read_by_a_warp_that_did_not_wait(kernels, waiters):
    runs = kernels.run("box_and_read", 1, 64, zeros(64), rows(1), waiters, 0)
    runs.faults("missing-wait", "box_load", "out[thread", says=IN_SHARED)


def test_box_needs_128_byte_alignment(kernels):
    runs = kernels.run("box_and_read", 1, 64, zeros(64), rows(1), 64, 4)
    runs.faults("misaligned", "box_load", says=r"thread 0 .* byte \d+ of shared memory.*multiple of 128")


def test_garbage_tensor_map(kernels):
    kernels.run("box_and_read", 1, 64, zeros(64), b"\xab" * 128, 64, 0).faults("illegal", "box_load", says="tensor map")


def test_bulk_load_of_unwritten_memory(kernels):
    runs = kernels.run("run_load", 1, 1, zeros(1), sim.Unwritten(zeros(16)), 64, shared=64)
    runs.faults("unwritten", "bulk_load", says="byte 0 of argument 1")


def test_box_pipeline(kernels):
    kernels.run("box_pipeline", 1, 96, zeros(512), rows(8), False).is_clean(count(512))


def test_box_refills_a_stage_that_is_still_being_read(kernels):
    runs = kernels.run("box_pipeline", 1, 96, zeros(512), rows(8), True)
    runs.faults("missing-wait", "box_load", "out[64", says=IN_SHARED)


def test_store_that_is_fenced_and_waited_for(kernels):
    kernels.run("store_and_refill", 1, 64, zeros(64), True, True).is_clean(count(64))


def test_store_with_no_proxy_fence(kernels):
    runs = kernels.run("store_and_refill", 1, 64, zeros(64), False, True)
    runs.departs("missing-fence", "bulk_store", "+ 1", says="byte 0 of shared memory.*fence.proxy.async")
    runs.gives(count(64))


def test_source_of_a_store_is_refilled_too_early(kernels):
    runs = kernels.run("store_and_refill", 1, 64, zeros(64), True, False)
    runs.faults("missing-wait", "bulk_store", "] = 0", says=IN_SHARED)


def test_store_is_read_back_after_its_wait(kernels):
    kernels.run("store_and_read_back", 1, 1, zeros(1), zeros(4), FOR_THE_WRITE, True).is_clean(7)


@pytest.mark.parametrize("wait", [NO_WAIT, FOR_THE_READ], ids=["no wait", "wait_group.read"])
def test_store_is_read_back_before_it_is_written(kernels, wait):
    runs = kernels.run("store_and_read_back", 1, 1, zeros(1), zeros(4), wait, True)
    runs.faults("missing-wait", "bulk_store", "*out", says="byte 0 of argument 1")


def test_exit_with_a_store_in_flight(kernels):
    kernels.run("store_and_read_back", 1, 1, None, zeros(4), FOR_THE_READ, False).is_clean()
    for result in kernels.run("store_and_read_back", 1, 1, None, zeros(4), NO_WAIT, False).results:
        assert [(finding.kind, finding.severity) for finding in result.findings] == [("missing-wait", "departure")]


def test_bulk_load_that_fits(kernels):
    kernels.run("run_load", 1, 1, zeros(1), count(16), 64, shared=64).is_clean(1)


@pytest.mark.parametrize(
    ("source", "size", "shared", "kind", "says"),
    [
        (count(12), 64, 64, "stray-access", "argument 1, which has 48 bytes"),
        (count(16), 64, 48, "stray-access", "of shared memory"),
        (count(17)[1:], 64, 64, "misaligned", "byte 4 of argument 1"),
        (count(16), 24, 64, "illegal", "24 bytes"),
    ],
)
def test_bulk_load_that_does_not_fit(kernels, source, size, shared, kind, says):
    kernels.run("run_load", 1, 1, zeros(1), source, size, shared=shared).faults(kind, "bulk_load", says=says)
