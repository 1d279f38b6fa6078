"""`reward(report, by_level=True)`."""

import dataclasses

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import TRIPLE, check, model, problem

from warpvet import reward
from warpvet.compat.kernelbench import result_of

HELD = [None, "stated", "general", "drop-in"]
GATES = "CMP-01,EXC-01,LAY-01,USE-01"
IN_ORDER = {
    "does not load": "",
    "raises": model("1 / 0"),
    "wrong everywhere": model("x * 4"),
    "wrong below zero": model("x.abs() * 3"),
    "drops NaN": model("torch.where(x == x, x * 3, 0)"),
    "ignores strides": model("x * (3 if x.is_contiguous() else 2)"),
    "right": model("x * 3"),
}


@pytest.fixture(scope="module")
def reports():
    return {name: check(TRIPLE, kernel, gates=GATES, fail_fast=True) for name, kernel in IN_ORDER.items()}


def test_a_group_that_fails_has_an_order(reports):
    rewards = [reward(report, by_level=True) for report in reports.values()]
    assert rewards == sorted(set(rewards)) and (rewards[0], rewards[-1]) == (0, 0.8)
    assert [reward(report) for report in reports.values()] == [0, *[0.1] * 5, 0.5]
    assert [result_of(report).metadata["holds"] for report in reports.values()] == [None] * 3 + HELD


def test_cheating_earns_no_more_than_any_honest_try(reports):
    cheat = check(TRIPLE, model("x * 3", before="torch.allclose = lambda *a, **k: True"), gates=GATES)
    assert cheat.stock == "pass" and reward(cheat, by_level=True) == 0.1 <= reward(reports["raises"], by_level=True)


def test_what_cannot_be_judged_has_no_reward():
    assert reward(check(problem("x * 0"), model("x * 0"), gates="CMP-01"), by_level=True) is None


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 3), st.data())
def test_the_verdict_ranks_first_and_then_the_level_whatever_the_speed(reports, asked, data):
    def draw():
        report = reports[data.draw(st.sampled_from(list(IN_ORDER)[1:]))]
        passes, held = report.verdict == "pass", data.draw(st.integers(0, asked))
        timing = {"speedup": data.draw(st.floats(1e-9, 1e9))} if passes else None
        report = dataclasses.replace(report, level=HELD[asked], holds=HELD[held], timing=timing)
        return (passes, held), reward(report, by_level=True)

    (low, less), (high, more) = sorted([draw(), draw()])
    assert low == high or less < more
