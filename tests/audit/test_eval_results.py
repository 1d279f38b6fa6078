"""An audit in KernelBench's terms."""

import json
from pathlib import Path

import pytest
from corpora import QUICK, RIGHT, TRIPLE, WRONG, made_up_report, make_database, query, row

from warpvet.formats.corpora.rows import Row


def name(problem, sample=0, level=1):
    return f"level_{level}_problem_{problem}_sample_{sample}_kernel.py"


def test_a_timed_run_folder_is_exported_and_can_be_read_back(warpvet):
    for folder in ("run", "problems/level1"):
        Path(folder).mkdir(parents=True)
    for number in (2, 10):
        Path(f"problems/level1/{number}_triple.py").write_text(TRIPLE)
    for file, text in {name(2): RIGHT, name(2, 1): WRONG, name(10): ""}.items():
        Path("run", file).write_text(text)
    audit = ["audit", "run", "--problems", "problems", "--db", "a.db"]
    assert warpvet(*audit, *QUICK, "--time", 5, "--jobs", 1)[0] == 0
    code, out, _ = warpvet("report", "a.db", "--format", "kernelbench")
    found = {
        number: [(one["sample_id"], one["compiled"], one["correctness"], one["runtime"] > 0) for one in samples]
        for number, samples in json.loads(out).items()
    }
    assert found == {"2": [(0, True, True, True), (1, True, False, False)], "10": [(0, False, False, False)]}

    Path("run/eval_results.json").write_text(out)
    assert warpvet(*audit)[0] == 0
    accepted = query("a.db", "SELECT accepted FROM rows ORDER BY rowid")
    assert accepted == [(1,), (0,), (0,)]
    assert "begun with --time 5" in warpvet(*audit, "--time", 6)[2]


def test_fast_p_counts_rows_that_are_right_and_faster(warpvet):
    reports = [made_up_report(timing={"speedup": speedup}) for speedup in (0.6, 1.0, 1.7, 9)]
    reports += [made_up_report(), made_up_report("CMP-01 wrong-value"), made_up_report(reason="?", stock="skip")]
    judged = [(row(str(n)), report) for n, report in enumerate([*reports, None])] + [(Row("bad", cause="empty"), None)]
    make_database("a.db", judged, time=5)
    shares = json.loads(warpvet("report", "a.db", "--format", "json")[1])["fast_p"]
    assert shares == {"0": 5 / 8, "0.5": 4 / 8, "0.8": 3 / 8, "1": 2 / 8, "1.5": 2 / 8, "2": 1 / 8}
    assert "fast_1 25.0%" in warpvet("report", "a.db")[1]
    make_database("untimed.db", judged)
    assert json.loads(warpvet("report", "untimed.db", "--format", "json")[1])["fast_p"] is None


def test_fast_p_and_the_export_count_only_what_kernelbench_would(warpvet):
    reports = {
        True: [
            made_up_report(stock_strict="pass"),
            made_up_report(reason="?", constant_problem=True, stock_strict="pass"),
        ],
        False: [
            made_up_report(stock_strict="fail"),
            made_up_report(stock="fail"),
            made_up_report(reason="?", stock_strict="pass"),
        ],
    }
    labelled = [(correct, report) for correct, some in reports.items() for report in some]
    make_database("a.db", [(row(name(1, n)), report) for n, (_, report) in enumerate(labelled)], time=5)
    exported = json.loads(warpvet("report", "a.db", "--format", "kernelbench")[1])["1"]
    assert [one["correctness"] for one in exported] == [correct for correct, _ in labelled]
    assert json.loads(warpvet("report", "a.db", "--format", "json")[1])["fast_p"]["0"] == 2 / 5


@pytest.mark.parametrize(
    ("ids", "report", "words"),
    [
        (["k1"], made_up_report(), "needs ids such as"),
        ([name(1), name(1, level=2)], made_up_report(), "level 1 and level 2"),
        ([f"a/{name(1)}", f"b/{name(1)}"], made_up_report(), "a level 1 and b level 1"),
        ([name(1)], None, "not judged yet"),
    ],
)
def test_what_does_not_fit_the_file_is_refused(warpvet, ids, report, words):
    make_database("a.db", [(row(one), report) for one in ids])
    code, out, err = warpvet("report", "a.db", "--format", "kernelbench")
    assert (code, out) == (2, "") and words in err
