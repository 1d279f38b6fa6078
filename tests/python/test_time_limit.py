"""Every check has a bound on its whole time, and its report says what was not reached."""

import json
import signal
import types
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import TRIPLE, check, failing_kinds, model, problem

import warpvet
from warpvet import Report, _native, cli, judge
from warpvet.contract import LEVELS
from warpvet.report.unreached import note_unreached

RIGHT = model("x * 3")
# It has passed before a worker can answer.
AT_ONCE = 1e-9


def stalled_on_views(expression):
    """The kernel stalls in LAY-01, at the last level. A slow machine is given more time to get so far."""
    kernel = model(f"time.sleep(3600 * (not x.is_contiguous()))\nreturn {expression}")
    check(TRIPLE, RIGHT, gates="RES-01")
    for seconds in (2, 8, 32, 128):
        report = check(TRIPLE, kernel, gates="CMP-01,EXC-01,LAY-01,USE-01", timeout=3600, time_limit=seconds)
        if report.unreached == {"drop-in": ["LAY-01", "USE-01"]}:
            break
    return report


@pytest.mark.parametrize(
    ("expression", "verdict", "holds", "kinds"),
    [("x * 3", "inconclusive", "general", set()), ("torch.where(x == x, x * 3, 0)", "fail", "stated", {"lost-nan"})],
)
def test_what_was_found_stands_and_what_was_not_reached_is_said(expression, verdict, holds, kinds):
    report = stalled_on_views(expression)
    assert (report.verdict, report.holds, failing_kinds(report)) == (verdict, holds, kinds)
    assert report.hindrance == "time-limit"
    assert "note: time ran out before it had finished LAY-01, USE-01 at drop-in\n" in str(report)
    assert f"2 unfinished, {2 - len(kinds)} passed, 14 skipped" in str(report)


def test_the_flag_and_the_keyword_reach_every_way_of_checking(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *handler: None)
    Path("p.py").write_text(TRIPLE)
    Path("k.py").write_text(RIGHT)
    options = f"--device cpu --level general --skip ORD-01 --time-limit {AT_ONCE} --format json"
    assert cli.main(["check", "p.py", "k.py", *options.split()]) == 3
    report = json.loads(capfd.readouterr().out)
    general = [gate for gate in report["gates"] if gate not in ("ORD-01", "LAY-01")]
    stated = [gate for gate in general if gate not in ("CMP-03", "ORD-03", "EXC-02")]
    assert report["unreached"] == {"stated": stated, "general": general}
    assert report["gates"]["CMP-01"]["reason"] == "time ran out"
    with pytest.raises(warpvet.ConformanceError, match="CMP-01 at stated, or begun general or drop-in"):
        warpvet.assert_conforms(torch.relu, torch.relu, torch.rand(4), gates="CMP-01", time_limit=AT_ONCE)


@pytest.mark.parametrize("level", LEVELS)
def test_a_gate_has_probes_from_its_lowest_level_on(level):
    lowest = {gate["id"]: gate["lowest_level"] for gate in _native.gates() if gate["lowest_level"] != "stated"}
    report = check(problem("x.sum(1)"), model("x.sum(1)"), gates=list(lowest), level=level)
    asked = {gate for gate in lowest if report.gates[gate]["probes"]}
    assert asked == {gate for gate in lowest if LEVELS.index(lowest[gate]) <= LEVELS.index(level)}


def test_by_default_a_check_and_its_timing_share_two_hours(monkeypatch):
    limits, ask = [], judge.ask_judge

    def ask_for_ten_minutes(*arguments, **more):
        limits.append(more["time_limit"])
        return ask(*arguments, **more)

    monkeypatch.setattr(judge, "ask_judge", ask_for_ten_minutes)
    monkeypatch.setattr(judge, "time", types.SimpleNamespace(monotonic=lambda: 600 * len(limits)))
    report = check(TRIPLE, RIGHT, gates="CMP-01", time=1)
    assert limits == [7200, 6600] and (report.verdict, report.unreached) == ("pass", {})


@pytest.mark.parametrize("seconds", [0, -1, float("inf"), float("nan"), "60", None])
def test_a_limit_must_be_a_time(seconds):
    with pytest.raises(warpvet.UsageError, match="time_limit must be a number of seconds"):
        check(TRIPLE, RIGHT, time_limit=seconds)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.permutations("ABCDE"), st.integers(1, 5), st.sampled_from(LEVELS), st.data())
def test_the_unreached_are_the_rest_of_the_plan(order, selected, level, data):
    plan = [(one, gate) for one in LEVELS[: LEVELS.index(level) + 1] for gate in order[:selected]]
    count = data.draw(st.integers(0, len(plan)))
    begun = [gate for _, gate in plan[:count]]
    gates = {gate: {"status": "skip", "reason": "" if gate in order[:selected] else "not selected"} for gate in order}
    gates |= {gate: {"status": "pass", "reason": None} for gate in begun}
    gates |= {gate: {"status": "error", "reason": "the time limit has passed"} for gate in begun[-1:]}
    report = Report("inconclusive", "", "k", {}, 0, "default", "skip", gates, [], [], 1.0, level=level)
    note_unreached(report, begun)
    assert [(one, gate) for one, names in report.unreached.items() for gate in names] == plan[max(0, count - 1) :]


def test_a_gate_that_had_met_an_error_of_its_own_keeps_it():
    gates = {"A": {"status": "error", "reason": "the GPU is full"}, "B": {"status": "error", "reason": "late"}}
    report = Report("inconclusive", "", "k", {}, 0, "default", "skip", gates, [], [], 1.0, level="drop-in")
    note_unreached(report, ["A", "B", "B"])
    assert report.unreached == {"general": ["B"], "drop-in": ["B"]} and gates["A"]["reason"] == "the GPU is full"
