"""Clusters and cooperative launches. Each right kernel has its faulty twins."""

import pytest
import torch
from watch import Kernels, count, zeros

from warpvet import UsageError


@pytest.fixture(scope="module")
def kernels():
    return Kernels("clusters.cu")


def gravest(runs):
    """For findings inside CUDA's own headers, or that depend on the schedule."""
    return {(result.findings[0].kind, result.findings[0].severity) for result in runs.results}


def test_blocks_know_their_places(kernels):
    runs = kernels.run("places", (4, 4), 1, zeros(4, 4), cluster=(2, 2))
    runs.is_clean([[1000 * (y // 2) + 100 * (x // 2) + 12 * (y % 2) + x % 2 for x in range(4)] for y in range(4)])


@pytest.mark.parametrize(
    ("name", "grid", "options", "says"),
    [
        ("places", 3, {"cluster": 2}, r"\(3, 1, 1\) does not divide into clusters of \(2, 1, 1\)"),
        ("places", 32, {"cluster": 32}, "clusters of 1 to 16 blocks"),
        ("histogram", 4, {"cluster": 2}, r"takes clusters of \(4, 1, 1\), and got \(2, 1, 1\)"),
        ("places", 265, {"cooperative": True}, "at most 264 blocks"),
    ],
)
def test_launch_that_a_gpu_refuses(kernels, name, grid, options, says):
    with pytest.raises(UsageError, match=says):
        kernels.module.launch(name, grid, 1024, zeros(1), **options)


def test_reading_a_peer(kernels):
    def exchange(meets_before=True, meets_after=True, further=0, rank_mask=1):
        return kernels.run("exchange", 6, 64, zeros(384), meets_before, meets_after, further, rank_mask)

    read = "theirs[threadIdx.x"
    exchange().is_clean(torch.arange(384) ^ 64)
    assert gravest(exchange(meets_before=False)) == {("race", "fault")}
    exchange(meets_after=False).faults("race", read, says="no barrier keeps that block from exiting first")
    exchange(further=1).faults("stray-access", read, says=r"byte 256 of the shared memory of block \d, which has 256")
    exchange(rank_mask=2).faults("stray-access", read, says="rank [23], and the last rank of its cluster is 1")


def test_writing_what_a_peer_reads(kernels):
    kernels.run("overwrite", 4, 64, zeros(256), True).is_clean(1)
    kernels.run("overwrite", 4, 64, zeros(256), False).faults("race", "tile[63 -", "[threadIdx.x] = 2")


def test_writing_to_a_peer_that_may_not_have_started(kernels):
    kernels.run("early", 2, 64, zeros(2), True).is_clean(7)
    kernels.run("early", 2, 64, zeros(2), False).departs("race", "= 7", says="has started")


def test_atomics_on_peers(kernels):
    kernels.run("histogram", 8, 64, zeros(8)).is_clean([88, 84, 84, 0] * 2)


def test_the_barrier_orders_global_memory(kernels):
    kernels.run("through_global", 4, 64, zeros(4, 64), zeros(256), True).is_clean([[2], [1], [4], [3]])
    kernels.run("through_global", 4, 64, zeros(4, 64), zeros(256), False).faults("race", "blockIdx.x + 1", "= passed")


def test_waiting_without_arriving(kernels):
    kernels.run("absent", 2, 64, zeros(128), True).is_clean(1)
    kernels.run("absent", 2, 64, zeros(128), False).faults("deadlock", "cluster.wait", says="the cluster's barrier")


def test_multicast(kernels):
    def multicast(meets=True, readers=2, ranks=3):
        return kernels.run("multicast", 2, 64, zeros(2, 64), count(128), meets, readers, ranks)

    multicast().is_clean(2 * count(64) + 64)
    assert gravest(multicast(meets=False)) <= {("race", "fault"), ("unwritten", "fault")}
    assert gravest(multicast(readers=1)) <= {("missing-wait", "fault"), ("deadlock", "fault"), ("race", "fault")}
    assert gravest(multicast(ranks=1)) == {("deadlock", "fault")}
    assert gravest(multicast(ranks=7)) == {("stray-access", "fault")}


@pytest.mark.parametrize("is_bulk", [False, True], ids=["st.async", "cp.async.bulk"])
def test_sending_to_a_peer(kernels, is_bulk):
    def send(waits=True, stays=is_bulk, barrier_mask=1):
        return kernels.run("send", 2, 64, zeros(128), is_bulk, waits, stays, barrier_mask)

    send().is_clean(torch.arange(128) ^ 64)
    assert gravest(send(waits=False)) == {("missing-wait", "fault")}
    assert gravest(send(barrier_mask=0)) == {("illegal", "fault")}
    if is_bulk:
        # The copy reads the sender's own memory.
        assert all("from exiting first" in result.findings[0].message for result in send(stays=False).results)


def test_barrier_of_the_whole_grid(kernels):
    def whole_grid(meets, cooperative):
        return kernels.run("whole_grid", 20, 64, zeros(20, 64), zeros(1280), meets, cooperative=cooperative)

    whole_grid(True, True).is_clean(count(20).flip(0)[:, None])
    whole_grid(False, True).faults("race", "blockIdx.x + 1", "= passed")
    assert gravest(whole_grid(True, False)) == {("trap", "fault")}


def test_a_flag_hands_over_for_a_whole_cluster(kernels):
    kernels.run("relay", 4, 64, zeros(4), zeros(4), zeros(1), True).is_clean([3, 4, 1, 2])
    kernels.run("relay", 4, 64, zeros(4), zeros(4), zeros(1), False).faults("race", "blockIdx.x + 1", "= passed")
