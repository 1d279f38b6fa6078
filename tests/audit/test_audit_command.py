"""`warpvet audit` with real checks, on the CPU."""

import json
import sqlite3
import sys
from pathlib import Path

import pytest
from corpora import DROPS_NAN, QUICK, RIGHT, TRIPLE, WRONG, kernel, make_database, query, verdicts, write_lines

import warpvet as package
from warpvet import sandbox
from warpvet.scheduling import scheduler


@pytest.fixture
def audit(warpvet):
    return lambda source, *options: warpvet("audit", source, "--db", "a.db", "--jobs", "1", *options)


@pytest.fixture
def checks(monkeypatch):
    """The kernel of each check that is made."""
    made, judge = [], scheduler.judge_sources

    def counted(problem, kernel, *others, **named):
        made.append(kernel.text)
        return judge(problem, kernel, *others, **named)

    monkeypatch.setattr(scheduler, "judge_sources", counted)
    return made


def test_an_audit_goes_past_bad_rows_judges_equal_sources_once_and_resumes(warpvet, audit, checks):
    kernels = {"right": RIGHT, "empty": "", "nan": DROPS_NAN, "copy": RIGHT.replace("\n", "\r\n")}
    write_lines("rows.jsonl", kernels, accepted=True)
    code, out, err = audit("rows.jsonl", *QUICK)
    assert (code, out) == (0, "4 rows: 2 pass, 1 fail, 1 inconclusive (1 unreadable); 2 judged in this run\n")
    assert err == "warpvet: empty: line 2: the kernel is empty\n" and sorted(checks) == sorted([RIGHT, DROPS_NAN])

    Path("rows.jsonl").unlink()
    write_lines("renamed.jsonl", kernels, accepted=True)
    assert audit("renamed.jsonl")[1].endswith("0 judged in this run\n")
    write_lines("renamed.jsonl", kernels | {"empty": f"Here it is:\n```python\n{WRONG}```"}, accepted=True)
    assert audit("renamed.jsonl")[0] == 0 and len(checks) == 3
    assert verdicts("a.db") == [("right", "pass"), ("empty", "fail"), ("nan", "fail"), ("copy", "pass")]

    figures = json.loads(warpvet("report", "a.db", "--format", "json")[1])
    assert (figures["total"], figures["distinct"]) == (4, 3)
    assert figures["profiles"]["default"]["stock"] == {"pass": {"pass": 2, "fail": 1}, "fail": {"pass": 0, "fail": 1}}
    assert query("a.db", "SELECT input FROM findings WHERE kind = 'lost-nan'")[0][0].count("nan") == 1


def test_a_bad_contract_costs_only_its_own_row(audit):
    contracts = {"none": {}, "word": {"levle": "stated"}, "argument": {"fixed": "y"}, "own": {"level": "stated"}}
    rows = [
        {"id": name, "problem": f"{TRIPLE}CONTRACT = {one}", "kernel": DROPS_NAN} for name, one in contracts.items()
    ]
    Path("rows.json").write_text(json.dumps(rows))
    assert audit("rows.json", *QUICK)[0] == 0
    results = query("a.db", "SELECT verdict, holds, reason FROM rows JOIN results USING (pair) ORDER BY rows.rowid")
    assert [one[:2] for one in results] == [("fail", "stated"), *[("inconclusive", None)] * 2, ("pass", "stated")]
    assert "unknown word 'levle'" in results[1][2] and "'y'" in results[2][2]


def test_a_rerun_keeps_the_contract_that_the_database_began_with(warpvet, audit):
    Path("pyproject.toml").write_text('[tool.warpvet]\nlevel = "stated"\n')
    write_lines("rows.jsonl", {"first": DROPS_NAN})
    assert audit("rows.jsonl", "--layouts", "dense", *QUICK)[2] == ""
    Path("pyproject.toml").write_text('[tool.warpvet]\nlevel = "general"\n')
    write_lines("rows.jsonl", {"first": DROPS_NAN, "second": DROPS_NAN + "# again"})
    assert "the database's is used" in audit("rows.jsonl")[2]
    contracts = query("a.db", "SELECT verdict, json_extract(report, '$.contract') FROM results")
    assert contracts == [("pass", '{"level":"stated","layouts":["dense"]}')] * 2
    assert '--layouts dense [tool.warpvet] level="stated"' in warpvet("report", "a.db")[1]


def test_a_run_folder_and_another_corpus_share_a_database(audit):
    Path("bench/level1").mkdir(parents=True)
    Path("bench/level1/1_Triple.py").write_text(TRIPLE)
    Path("run").mkdir()
    for number in (1, 2):
        Path(f"run/level_1_problem_{number}_sample_0_kernel.py").write_text(RIGHT)
    assert audit("run", "--problems", "bench", *QUICK)[0] == 0
    write_lines("rows.jsonl", {"run/level_1_problem_1_sample_0_kernel.py": "class ModelNew(:"})
    assert audit("rows.jsonl")[0] == 0
    assert [verdict for _, verdict in verdicts("a.db")] == ["pass", None, "fail"]


def test_an_inconclusive_kernel_is_judged_again_only_if_asked(audit, checks):
    needs_a_file = f"open({str(Path('weights').absolute())!r})\n{TRIPLE}"
    write_lines("rows.jsonl", {"k": RIGHT}, problem=needs_a_file)
    audit("rows.jsonl", *QUICK)
    Path("weights").touch()
    audit("rows.jsonl")
    assert verdicts("a.db") == [("k", "inconclusive")]
    for _ in range(2):
        audit("rows.jsonl", "--retry-inconclusive", "--allow-read", "weights")
    assert verdicts("a.db") == [("k", "pass")] and len(checks) == 2


def test_a_row_that_ran_out_of_time_is_named_and_a_rerun_may_give_it_more(warpvet, audit):
    write_lines("rows.jsonl", {"k": RIGHT})
    unreached = "CMP-01, EXC-01 at stated, or begun general or drop-in"
    assert audit("rows.jsonl", "--time-limit", "1e-9", *QUICK) == (
        0,
        "1 rows: 0 pass, 0 fail, 1 inconclusive; 1 ran out of time; 1 judged in this run\n",
        f"warpvet: k: time ran out before it had finished {unreached}\n",
    )
    assert f"Time ran out before these had finished\n  k: {unreached}\n" in warpvet("report", "a.db")[1]
    out = audit("rows.jsonl", "--retry-inconclusive")[1]
    assert out == "1 rows: 1 pass, 0 fail, 0 inconclusive; 1 judged in this run\n"


def test_the_paper_profile_is_read_as_a_check_would_judge_it(warpvet, audit):
    kernels = {
        "refuses": kernel("x * 3 if x.dtype == torch.float32 else 1 / 0"),
        "changes-input": kernel("x.mul_(3).clone()"),
    }
    write_lines("rows.jsonl", kernels)
    audit("rows.jsonl", "--device", "cpu", "--gates", "CMP-01,PRC-01,MEM-03")
    rows = [line.replace('"', "").split(",") for line in warpvet("report", "a.db", "--format", "csv")[1].splitlines()]
    read = [row[rows[0].index("paper_verdict")] for row in rows[1:]]
    options = {"device": "cpu", "profile": "paper", "gates": "CMP-01,PRC-01"}
    assert read == [package.check(TRIPLE, text, **options).verdict for text in kernels.values()] == ["fail", "pass"]
    assert verdicts("a.db") == [("refuses", "pass"), ("changes-input", "fail")]


@pytest.mark.parametrize("bad", ["not JSON", json.dumps({"problem": TRIPLE, "kernel": ""})])
def test_the_bad_rows_of_two_shards_both_stay_and_a_copy_doubles_none(audit, bad):
    def shard(name, *kernels):
        rows = [json.dumps({"problem": TRIPLE, "kernel": text}) for text in kernels]
        Path(name).write_text("\n".join([bad, *rows]))
        assert audit(name, *QUICK)[0] == 0
        return query("a.db", "SELECT source FROM rows WHERE cause IS NOT NULL ORDER BY source")

    shard("a.jsonl", RIGHT)
    assert shard("b.jsonl", WRONG) == [("a.jsonl",), ("b.jsonl",)]
    assert shard("copy-of-b.jsonl", WRONG, RIGHT) == [("a.jsonl",), ("copy-of-b.jsonl",)]


def test_two_shards_of_empty_answers_both_stay(audit):
    for name in "ab":
        write_lines(name, {"k": ""}, problem=f"{TRIPLE}# {name}")
        audit(name, *QUICK)
    assert query("a.db", "SELECT source FROM rows") == [("a",), ("b",)]


def test_a_kernel_sees_no_neighbour_corpus_or_database_but_what_is_named(audit, monkeypatch):
    monkeypatch.setenv("DUMMY_NAMED", "3")
    monkeypatch.setenv("DUMMY_OTHER", "3")
    for folder in ("level1", "run", "named"):
        Path(folder).mkdir()
    Path("level1/1_Triple.py").write_text(TRIPLE)
    for module in ("run/helper.py", "named/factor", "helper.py"):
        Path(module).write_text("3")
    reads = [f"open({str(Path(name).absolute())!r}, 'rb').read()" for name in ("a.db", "run/helper.py", "named/factor")]
    lines = ["import helper", *reads, "os.environ['DUMMY_NAMED']", "os.environ['DUMMY_OTHER']"]
    for number, line in enumerate(lines):
        source = kernel("x * 3", before=f"import os\n{line}")
        Path(f"run/level_1_problem_1_sample_{number}_kernel.py").write_text(source)
    assert audit("run", "--problems", ".", "--allow-read", "named", "--pass-env", "DUMMY_NAMED", *QUICK)[0] == 0
    assert [verdict for _, verdict in verdicts("a.db")] == ["fail", "fail", "fail", "pass", "pass", "fail"]


@pytest.mark.parametrize("command", [["audit", "rows.jsonl", "--db", "a.db"], ["serve", "--port", "0"]])
def test_nothing_runs_unconfined_unless_asked(warpvet, monkeypatch, command):
    monkeypatch.setattr(sandbox, "guards", lambda: {"no_network": False})
    monkeypatch.setattr(scheduler.Scheduler, "run", lambda *task: sys.exit("it began to judge"))
    write_lines("rows.jsonl", {"k": RIGHT})
    code, _, err = warpvet(*command, *QUICK)
    assert code == 2 and "--unconfined" in err
    assert "it began to judge" in str(warpvet(*command, *QUICK, "--unconfined"))


@pytest.mark.parametrize(
    "options, message",
    [
        (["--seed", "1"], "begun with --seed 0, not --seed 1"),
        (["--arch", "sm_100a"], "begun with --device cpu, not --device sim"),
        (["--allow", "drift"], "begun with no --allow, not --allow drift"),
        (["--fail-fast"], "not --fail-fast"),
        (["--level", "stated"], "begun with no --level, not --level stated"),
        (["--requires", "x > 0"], "begun with no --requires, not --requires 'x > 0'"),
        (["--accept", "drift=known"], "not --accept drift=known"),
        (["--gates", "nonsense"], "unknown gate"),
        (["--jobs", "0"], "whole number from 1"),
        (["--problems", "."], "--problems is for a run folder"),
    ],
)
def test_bad_usage_changes_nothing(audit, options, message):
    before = make_database("a.db", []).read_bytes()
    write_lines("rows.jsonl", {"k": RIGHT})
    code, _, err = audit("rows.jsonl", *options)
    assert code == 2 and message in err and Path("a.db").read_bytes() == before


def test_the_same_options_in_other_words_resume(audit):
    make_database("a.db", [], device="sim", arch="sm_100a", gates="EXC-01,CMP-01")
    write_lines("rows.jsonl", {"k": ""})
    for options in (["--device", "sim"], ["--device", "auto"], ["--gates", "cmp-01", "--gates", "exc-01"]):
        assert audit("rows.jsonl", "--timeout", "5", *options)[0] == 0


@pytest.mark.parametrize("source, message", [("missing", "No such file"), (".", "--problems must name")])
def test_no_database_is_made_for_what_is_no_corpus(audit, source, message):
    code, _, err = audit(source)
    assert code == 2 and message in err and not Path("a.db").exists()


def test_another_file_is_never_taken_for_the_database(warpvet):
    write_lines("rows.jsonl", {"k": RIGHT})
    sqlite3.connect("other.db").execute("CREATE TABLE notes (text)").connection.close()
    query(make_database("newer.db", []), "PRAGMA user_version = 3")
    whole = make_database("cut.db", []).read_bytes()
    Path("cut.db").write_bytes(whole[:5000])
    causes = {
        "rows.jsonl": "not a database",
        "other.db": "not a database of",
        "newer.db": "version 3",
        "cut.db": "malformed",
    }
    for name, message in causes.items():
        before = Path(name).read_bytes()
        for command in (["audit", "rows.jsonl", "--db", name], ["report", name]):
            code, _, err = warpvet(*command)
            assert code == 2 and message in err and Path(name).read_bytes() == before
    assert warpvet("report", "missing.db")[0] == 2 and not Path("missing.db").exists()
