"""The seed alone chooses the schedule: the host's threads change nothing."""

import pytest
import torch
from watch import SEEDS, Kernels, count, result_of, zeros

BLOCKS, THREADS = 64, 64
SIZE = BLOCKS * THREADS


@pytest.fixture(scope="module")
def module():
    return Kernels("schedules.cu").module


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.parametrize(
    ("moved", "kinds"),
    [({}, set()), ({4000: 70, 3000: 2000}, {"race"}), ({1500: -1, 3500: SIZE}, {"stray-access"})],
    ids=["clean", "races", "stray accesses"],
)
def test_same_bytes_and_findings_on_one_thread_and_on_two(module, moved, kinds, seed):
    places = count(SIZE) - 1
    for index, place in moved.items():
        places[index] = place

    def run(threads):
        out = zeros(SIZE)
        return result_of(module, "scatter", BLOCKS, THREADS, out, places, seed=seed, threads=threads), out.tolist()

    alone = run(1)
    assert {finding.kind for finding in alone[0].findings} == kinds
    for _ in range(3):
        assert run(2) == alone


@pytest.mark.parametrize("threads", [1, 2])
def test_update_in_place_happens_once(module, threads):
    # The simulator starts again when it finds that a buffer is both read and written.
    values, expected = count(SIZE), count(SIZE).long()
    for _ in range(400):
        expected = (expected * 1664525 + 1013904223) % 2**32
    assert not module.launch("update", BLOCKS, THREADS, values, threads=threads).findings
    assert torch.equal(values, expected.int())


@pytest.mark.parametrize(("grid", "block"), [(32, 32), (1, 1024)], ids=["blocks", "warps"])
def test_float_atomics_differ_between_seeds_and_not_within_one(module, grid, block):
    terms = torch.randn(1024, generator=torch.Generator().manual_seed(0)) * torch.logspace(-3, 3, 1024)

    def total(seed, threads):
        out = torch.zeros(1)
        assert not module.launch("float_sum", grid, block, out, terms, seed=seed, threads=threads).findings
        return out.item()

    totals = [total(seed, 1) for seed in SEEDS]
    assert totals == [total(seed, 2) for seed in SEEDS]
    assert len(set(totals)) > 1
    assert totals == pytest.approx([terms.double().sum().item()] * len(SEEDS), abs=0.1)
