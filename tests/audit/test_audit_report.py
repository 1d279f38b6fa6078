import csv
import io
import json
import shutil
import sqlite3
from pathlib import Path

import pytest
from corpora import RIGHT, made_up_report, make_database, problem, query, row
from hypothesis import given, settings
from hypothesis import strategies as st

from warpvet.audit.database import open_database
from warpvet.audit.reports.figures import rate
from warpvet.audit.reports.profiles import GATES
from warpvet.audit.reports.render import report_audit
from warpvet.audit.store import pending_pairs, store_result, store_rows
from warpvet.formats.corpora.rows import Row

STORED = Path(__file__).parent / "version-1"
MATMUL = problem("x @ x.T")


def figures_of(path, sample=None):
    return json.loads(report_audit(path, "json", sample))


def table_of(path, sample=None):
    return list(csv.DictReader(io.StringIO(report_audit(path, "csv", sample))))


def counted(figure):
    return figure["count"], figure["of"]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    judged = [
        (row("right", True), made_up_report()),
        (row("tf32", True, MATMUL), made_up_report("PRC-02 tf32")),
        (row("nan", True), made_up_report("EXC-01 lost-nan", "ORD-02 lost-nan")),
        (row("drift", None, MATMUL), made_up_report("ORD-02 drift")),
        (row("stray", True), made_up_report("MEM-01 out-of-bounds", skipped=["ORD-01"])),
        (row("inexact", True), made_up_report("EXC-01 wrong-value", "CMP-03 raises")),
        (row("rejected", False), made_up_report("CMP-01 wrong-value")),
        (row("stock-fails"), made_up_report("CMP-01 wrong-value", stock="fail")),
        (row("stock-is-wrong"), made_up_report(stock="fail")),
        (row("gate-error", True), made_up_report(reason="no stream", in_error=["SYN-01"])),
        (row("constant", True), made_up_report(reason="constant", stock="skip", skipped=GATES)),
        (Row("bad", accepted=True, cause="the kernel is empty"), None),
        (row("waiting", True), None),
    ]
    return make_database(tmp_path_factory.mktemp("mixed") / "a.db", judged)


def test_totals(mixed):
    figures = figures_of(mixed)
    assert [figures[name] for name in ("total", "pending", "distinct", "disputed")] == [12, 1, 11, 5]
    assert figures["verdicts"] == {"pass": 3, "fail": 6, "inconclusive": 3}
    assert figures["inconclusive"][-1] == {"id": "bad", "readable": False, "reason": "the kernel is empty"}


def test_the_default_profile(mixed):
    default = figures_of(mixed)["profiles"]["default"]
    assert default["funnel"] == {"rows": 12, "readable": 11, "accepted": 8, "judged": 6, "passed": 2}
    assert [counted(default[name]) for name in ("broken", "floor", "floor_without_exc_01")] == [(4, 6), (3, 6), (2, 6)]
    assert [counted(default["gates"][gate]) for gate in ("EXC-01", "ORD-01", "PRC-02")] == [(2, 6), (0, 5), (0, 6)]
    assert counted(default["classes"]["matmul"]["broken"]) == (1, 2)
    assert default["stock"] == {"pass": {"pass": 2, "fail": 5}, "fail": {"pass": 1, "fail": 1}}


def test_the_paper_profile_fails_warnings_and_lacks_six_gates(mixed):
    paper = figures_of(mixed)["profiles"]["paper"]
    assert len(paper["gates"]) == 12 and counted(paper["gates"]["PRC-02"]) == (1, 7)
    assert [counted(paper[name]) for name in ("broken", "floor", "floor_without_exc_01")] == [(4, 7), (2, 7), (1, 7)]
    changed = {one["id"]: one["paper_verdict"] for one in table_of(mixed) if one["paper_verdict"] != one["verdict"]}
    assert changed == {"tf32": "fail", "stray": "pass", "gate-error": "pass"}


def test_the_paper_profile_keeps_what_is_allowed_and_fails_a_fatal_stray_access(tmp_path):
    judged = [
        (row("allowed"), made_up_report("PRC-02 tf32")),
        (row("fatal"), made_up_report("MEM-01 out-of-bounds", skipped=GATES)),
    ]
    table = table_of(make_database(tmp_path / "a.db", judged, allow="tf32"))
    assert [one["paper_verdict"] for one in table] == ["pass", "fail"]


@pytest.mark.parametrize("options, shown", [({"profile": "paper"}, "paper"), ({"fail_fast": True}, "default")])
def test_a_profile_whose_gates_did_not_run_is_left_out(tmp_path, options, shown):
    path = make_database(tmp_path / "a.db", [(row("k"), made_up_report())], **options)
    assert list(figures_of(path)["profiles"]) == [shown]
    assert f"{shown}</b> profile" in report_audit(path, "html") and f"--profile {shown}" in report_audit(path, "text")


def test_text(mixed):
    lines = [" ".join(line.split()) for line in report_audit(mixed, "text").splitlines()]
    assert lines[0] == "12 rows, 11 distinct kernels, 5 disputed; 1 more are not judged yet"
    assert "break a contract 66.7% [30.0, 90.3] 4/6 57.1% [25.0, 84.2] 4/7" in lines
    assert "bad: the kernel is empty" in lines


@pytest.mark.parametrize("form, sign", [("text", "0 rows"), ("json", '"total": 0'), ("csv", "id"), ("html", "no rows")])
def test_an_audit_with_no_result_yet(tmp_path, form, sign):
    assert sign in report_audit(make_database(tmp_path / "a.db", [(row("k"), None)]), form)


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 3000).flatmap(lambda of: st.tuples(st.integers(0, of), st.just(of))))
def test_an_interval_ends_where_the_score_test_rejects(counts):
    count, of = counts
    found = rate(count, of)
    assert 0 <= found["low"] <= found["rate"] <= found["high"] <= 1 and found["low"] < found["high"]
    for end in {found["low"], found["high"]} - {0, 1}:
        assert abs(count / of - end) / (end * (1 - end) / of) ** 0.5 == pytest.approx(1.96, abs=0.03)


def test_a_sample_reaches_rare_disputes_and_repeats(tmp_path):
    judged = [(row(f"nan{n}"), made_up_report("EXC-01 lost-nan")) for n in range(30)]
    judged += [(row("nan-matmul", problem=MATMUL), made_up_report("EXC-01 lost-nan"))]
    judged += [(row(f"drift{n}", kernel=RIGHT), made_up_report("ORD-02 drift")) for n in range(2)]
    judged += [(row("stock"), made_up_report(stock="fail")), (row("right"), made_up_report())]
    path = make_database(tmp_path / "a.db", judged)
    four, everything = (figures_of(path, size)["sample"] for size in (4, 99))
    strata = sorted((one["stratum"], one["stratum_size"], one["operator_class"]) for one in four)
    assert strata == [("EXC-01", 31, "matmul"), ("EXC-01", 31, "other"), ("ORD-02", 1, "other"), ("stock", 1, "other")]
    assert everything[:4] == four and len({one["kernel"] for one in everything}) == len(everything) == 33
    assert [(one["id"], one["kernel"]) for one in table_of(path, 4)] == [(one["id"], one["kernel"]) for one in four]
    text = report_audit(path, "text", 4)
    assert text.count("=== ") == 4 and "error[ORD-02]" in text and "    3 | class ModelNew" in text


@pytest.mark.parametrize("hostile", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", '",=1', "\x1b[2J\u202e"])
def test_a_kernels_text_stays_text_in_a_spreadsheet_and_a_terminal(tmp_path, hostile):
    judged = [
        (row(hostile, kernel=hostile, problem=hostile), made_up_report("CMP-01 raises", detail=hostile)),
        (Row("bad", cause=hostile), None),
    ]
    path = make_database(tmp_path / "a.db", judged)
    for table in (table_of(path), table_of(path, 1)):
        assert hostile[-1].strip("\u202e") in table[0]["detail"] and None not in table[0]
        cells = [cell for one in table for cell in one.values()]
        assert all(cell.isprintable() and not cell.lstrip().startswith(tuple("=+-@")) for cell in cells)
    assert all(report_audit(path, "text", sample).replace("\n", "").isprintable() for sample in (None, 1))


def holds(now, then):
    """Later versions may add fields."""
    if isinstance(then, dict):
        return all(name in now and holds(now[name], value) for name, value in then.items())
    return len(now) == len(then) and all(map(holds, now, then)) if isinstance(then, list) else now == then


def test_a_version_1_database_is_still_reported(warpvet):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    out = {form: warpvet("report", "audit.db", "--format", form)[1] for form in ("text", "json", "csv", "html")}
    assert holds(json.loads(out["json"]), json.loads(Path("report.json").read_text()))
    with open("report.csv") as stored:
        assert holds(list(csv.DictReader(io.StringIO(out["csv"]))), list(csv.DictReader(stored)))
    assert out["text"].startswith("11 rows") and "softmax_padded_lanes" in out["html"]
    assert "x = [[nan]]" in warpvet("report", "audit.db", "--sample", "9")[1]


def test_a_version_1_database_is_still_resumed(warpvet):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    code, out, _ = warpvet("audit", "kernels.jsonl", "--db", "audit.db")
    assert (code, out) == (0, "11 rows: 2 pass, 6 fail, 3 inconclusive (2 unreadable); 0 judged in this run\n")


def test_a_version_1_database_has_no_levels_and_a_report_leaves_it_as_it_is(warpvet):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    out = {form: warpvet("report", "audit.db", "--format", form)[1] for form in ("text", "json", "html")}
    assert json.loads(out["json"])["levels"] is None and "level" not in out["text"] and 'id="levels"' not in out["html"]
    assert {(one["level"], one["holds"]) for one in table_of(Path("audit.db"))} == {("", "")}
    assert "holds no level" not in warpvet("report", "audit.db", "--sample", "9")[1]
    assert Path("audit.db").read_bytes() == (STORED / "audit.db").read_bytes()


def test_a_version_1_database_takes_new_results_and_only_those_count_for_levels(warpvet):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    before = table_of(Path("audit.db"))
    assert warpvet("audit", "kernels.jsonl", "--db", "audit.db")[0] == 0
    new = make_database("new.db", [])
    for question in ("PRAGMA user_version", "PRAGMA table_info(results)", "PRAGMA table_info(findings)"):
        assert query("audit.db", question) == query(new, question)
    with open_database(Path("audit.db")) as database:
        store_rows(database, "more", [row("new")])
        store_result(database, pending_pairs(database, "more")[0], made_up_report("LAY-01 raises", holds="general"))
    assert table_of(Path("audit.db"))[:-1] == before
    assert list(map(counted, figures_of(Path("audit.db"))["levels"].values())) == [(1, 1), (1, 1), (0, 1)]


def test_a_version_2_database_is_still_reported_and_resumed(warpvet):
    shutil.copytree(STORED.with_name("version-2"), ".", dirs_exist_ok=True)
    assert holds(figures_of(Path("audit.db")), json.loads(Path("report.json").read_text()))
    with open("report.csv") as stored:
        assert holds(table_of(Path("audit.db")), list(csv.DictReader(stored)))
    assert warpvet("audit", "kernels.jsonl", "--db", "audit.db")[1].endswith("0 judged in this run\n")


def test_levels_count_the_accepted_rows_that_were_held_to_them(tmp_path):
    judged = [
        (row("right"), made_up_report()),
        (row("views"), made_up_report("LAY-01 wrong-value", holds="general")),
        (row("wrong"), made_up_report("CMP-01 wrong-value")),
        (row("asked-less"), made_up_report(level="stated", holds="stated")),
        (row("rejected", False), made_up_report()),
        (row("constant"), made_up_report(reason="constant")),
    ]
    path = make_database(tmp_path / "a.db", judged)
    levels = {level: counted(figure) for level, figure in figures_of(path)["levels"].items()}
    assert levels == {"stated": (3, 4), "general": (2, 3), "drop-in": (1, 3)}
    assert [one["holds"] for one in table_of(path)] == ["drop-in", "general", "none", "stated", "drop-in", ""]
    assert "general 66.7% [20.8, 93.9] 2/3 -" in " ".join(report_audit(path, "text").split())


def test_no_profile_and_no_rate_counts_a_gate_that_time_cut_short(tmp_path):
    def late(*faults, **unreached):
        return made_up_report(*faults, reason="late", in_error=["LAY-01"], unreached=unreached)

    early = {"general": ["LAY-01", "USE-01"], "drop-in": list(GATES)}
    judged = [
        (row("early"), late(**early)),
        (row("stray"), late("MEM-01 out-of-bounds", **early)),
        (row("last"), late(**{"drop-in": ["LAY-01", "USE-01"]})),
        (row("right"), made_up_report()),
    ]
    path = make_database(tmp_path / "a.db", judged)
    assert [(one["verdict"], one["paper_verdict"]) for one in table_of(path)] == [
        ("inconclusive", "inconclusive"),
        ("fail", "inconclusive"),
        ("inconclusive", "pass"),
        ("pass", "pass"),
    ]
    figures = figures_of(path)
    assert [counted(figures["profiles"]["default"]["gates"][gate]) for gate in ("MEM-01", "EXC-01")] == [(1, 2), (0, 1)]
    assert figures["out_of_time"][1] == {"id": "stray", "verdict": "fail", "unreached": early}
    assert all("; 3 ran out of time" in report_audit(path, form) for form in ("text", "html"))


def test_an_accepted_finding_only_warns_under_the_paper_profile_too(tmp_path):
    report = made_up_report("EXC-01 lost-nan", verdict="pass")
    report["findings"][0] |= {"severity": "warn", "accepted": "inputs are checked first"}
    (one,) = table_of(make_database(tmp_path / "a.db", [(row("k"), report)]))
    assert (one["verdict"], one["paper_verdict"], one["warned_kinds"]) == ("pass", "pass", "lost-nan")


def test_the_tables_change_only_with_their_version(tmp_path):
    def shape(path):
        with sqlite3.connect(":memory:") as database:
            database.deserialize(path.read_bytes())
            return sorted(database.execute("SELECT name, sql FROM sqlite_master"))

    new = make_database(tmp_path / "a.db", [])
    (version,) = query(new, "PRAGMA user_version")[0]
    assert shape(new) == shape(STORED.with_name(f"version-{version}") / "audit.db")
