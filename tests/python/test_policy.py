import concurrent.futures
import re

import pytest
from support import TRIPLE, check, found, model, problem

import warpvet

REFUSES_HALF = model("assert x.dtype == torch.float32\nreturn x * 3")
IN_PLACE = model("x.mul_(3).clone()")
DROPS_NAN = model("torch.where(x == x, x * 3, 0)")


def statuses(report, status):
    return {name for name, gate in report.gates.items() if gate["status"] == status}


def test_a_warning_passes_unless_denied():
    report = check(TRIPLE, REFUSES_HALF)
    assert report.verdict == "pass" and statuses(report, "warn") == {"PRC-01"}
    assert check(TRIPLE, REFUSES_HALF, deny="refusal").verdict == "fail"


def test_an_allowed_kind_is_still_reported():
    report = check(TRIPLE, DROPS_NAN, allow=["lost-nan"])
    assert report.verdict == "pass" and [(one.kind, one.severity) for one in report.findings] == [("lost-nan", "warn")]


def test_where_the_reference_spreads_a_planted_value_only_the_true_number_may_stand():
    reference = problem("y + 9 + 0 * x", "torch.rand(rows, cols), torch.rand(rows, cols)", arguments="x, y")

    def findings(forward):
        return check(reference, model(forward, arguments="x, y"), gates="EXC-01").findings

    assert not findings("y + 9")
    (one,) = findings("torch.where(x.isinf(), 0, y + 9 + 0 * x)")
    assert one.kind == "wrong-value"
    assert re.search(r"reference nan \([\d.]+ is right too, .*\), kernel 0;", one.detail)


def test_the_paper_profile_has_twelve_gates_and_no_warnings():
    assert check(TRIPLE, REFUSES_HALF, profile="paper").verdict == "fail"
    report = check(TRIPLE, IN_PLACE, profile="paper")
    assert report.verdict == "pass" and check(TRIPLE, IN_PLACE).verdict == "fail"
    assert sum(gate["reason"] == "not selected" for gate in report.gates.values()) == 6


def test_only_selected_gates_count():
    report = check(TRIPLE, DROPS_NAN, gates="cmp-01,LAY-01")
    assert report.verdict == "pass" and statuses(report, "pass") == {"CMP-01", "LAY-01"}
    assert check(TRIPLE, DROPS_NAN, gates=["EXC-01"]).verdict == "fail"


def test_there_is_no_pass_without_cmp_01():
    assert check(TRIPLE, model("x * 3"), gates="EXC-01").verdict == "inconclusive"


def test_a_skipped_gate_is_not_a_passed_one():
    report = check(TRIPLE, model("x * 3"))
    assert statuses(report, "skip") == {"MEM-01", "RES-02", "SYN-01", "USE-01", "ORD-01", "ORD-03"}
    assert all(report.gates[name]["reason"] for name in statuses(report, "skip"))


def test_fail_fast_stops_at_the_first_failure():
    assert found(check(TRIPLE, model("x * 2"), fail_fast=True)) == {("CMP-01", "wrong-value")}


def test_one_cause_is_one_block_and_is_shrunk():
    report = check(problem("x.relu()"), model("x.abs()"))
    wrong = [one for one in report.findings if one.kind == "wrong-value"]
    assert len(wrong) > 3 and len({one.cause for one in wrong}) == 1 and str(report).count("(wrong-value)") == 1
    assert wrong[0].inputs == "x: [1, 1]" and wrong[0].shrunk_from == "x: [24, 96]"


def test_shrinking_stops_at_the_smallest_size_that_fails():
    report = check(TRIPLE, model("x * (3 if x.size(1) < 3 or x.size(1) == 96 else 2)"))
    assert report.findings[0].inputs == "x: [1, 3]"


def test_a_seed_gives_one_report_also_from_many_threads():
    def judge(seed):
        return check(TRIPLE, model("x * 2"), seed=seed).to_dict() | {"seconds": 0}

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        first, again, other = pool.map(judge, [5, 5, 6])
    assert first == again and first["findings"][0]["detail"] != other["findings"][0]["detail"]


@pytest.mark.parametrize(
    "options",
    [
        {"colour": True},
        {"device": "tpu"},
        {"profile": "strict"},
        {"allow": "everything"},
        {"allow": 3},
        {"allow": "drift", "deny": "drift"},
        {"gates": "CMP-99"},
        {"gates": []},
        {"gates": "MEM-01", "profile": "paper"},
        {"seed": -1},
        {"seed": "7"},
        {"timeout": 0},
        {"timeout": float("nan")},
    ],
)
def test_a_bad_option_is_refused(options):
    with pytest.raises(warpvet.UsageError):
        warpvet.check(TRIPLE, TRIPLE, **options)


def test_a_gpu_that_does_not_exist_is_inconclusive():
    assert check(TRIPLE, model("x * 3"), device="cuda:99").verdict == "inconclusive"


def test_a_stated_size_over_the_limit_keeps_its_inner_sizes():
    reference = problem("x * 3", sizes="rows, cols = 2**16, 2**10")
    report = check(reference, model("x * (4 if x.shape[1] == 2**10 else 3)"), gates="CMP-01", max_size=0.25)
    assert (report.verdict, report.stock, report.scope["stated_size_run"]) == ("fail", "skip", False)
    assert "over --max-size, and was reduced to rows = " in report.notes[0] and "cols" not in report.notes[0]
