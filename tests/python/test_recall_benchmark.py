"""bench/mutants.py: its list of mutants, its search for witnesses, and a sample of its judging."""

import json
import os
import subprocess
import sys

import pytest
from support import TESTS, sampled

import warpvet

BENCH = TESTS.parent / "bench"
sys.path.append(str(BENCH))

from ledger import Ledger, in_processes  # noqa: E402
from mutation.breeding import breed  # noqa: E402
from mutation.catalogue import held_out, read_parents  # noqa: E402
from mutation.confirming import confirm  # noqa: E402
from mutation.emulator.launch import Emulated  # noqa: E402
from mutation.mutants import LIST, read_mutants  # noqa: E402
from mutation.operators import OPERATORS  # noqa: E402
from mutation.running import poisoned_memory  # noqa: E402
from mutation.scoring import FOUND, MISSED, outcome  # noqa: E402
from mutation.witnesses import Search  # noqa: E402

PARENTS = read_parents()
MUTANTS = {mutant.name: mutant for mutant in read_mutants(Ledger(LIST), PARENTS)}


def recall(results, *words):
    command = [sys.executable, BENCH / "mutants.py", "judge", "--device=sim", "--jobs=2", "--results", results, *words]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_list_is_current_and_large_enough():
    parents = {mutant.parent for mutant in MUTANTS.values()}
    assert len(MUTANTS) >= 1000 and len(parents) >= 60, "run bench/mutants.py search"
    assert 2 * sum(parent.has_backward for parent in parents) >= len(parents)
    assert {mutant.operator for mutant in MUTANTS.values()} == OPERATORS.keys()
    assert len(held_out(list(PARENTS), 0)) == len(PARENTS) // 3


def test_the_search_finds_what_the_list_has():
    found = breed(PARENTS["expert_counts"], 0)
    assert json.loads(json.dumps(found)) == Ledger(LIST).records["expert_counts"]


def test_a_change_that_changes_nothing_has_no_witness():
    parent = PARENTS["swiglu"]
    with poisoned_memory():
        search = Search(parent)
        search.prepare(0)

        def effect(old, new):
            assert old in parent.kernel
            mutant = Emulated(parent.kernel.replace(old, new))
            assert search.passes_stock_test(mutant)
            return (search.witness(mutant, thorough=True) or [None])[0]

        assert effect("offs < total", "offs <= total - 1") is None
        assert effect("a * tl.sigmoid(a) * b", "b * a / (1.0 + tl.exp(-a))") is None
        assert effect("offs < total", "offs <= total") == "stray-read"
        assert effect(".to(tl.int64)", "") == "index-overflow"
        assert effect("dy.contiguous()", "dy") == "wrong-gradient"
        assert not search.passes_stock_test(Emulated(parent.kernel.replace("sigmoid(a) * b", "sigmoid(b) * b")))


@pytest.mark.parametrize("operator", ["bound", "padding", "stride", "float-cast", "term"])
def test_a_witness_holds_for_the_compiled_mutant(operator):
    assert confirm(MUTANTS[f"log_softmax/{operator}/1"])["shows"]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, id=kind, marks=sampled(name, 0.3))
        for kind, name in {
            "an overflow before a long launch": "layer_norm/index-cast/2",
            "an overflow after a long launch": "matrix_vector/index-cast/2",
            "an overflow at the end of a long loop": "segment_sum/index-cast/1",
            "an overflow along an axis that the reference loops over": "linear_recurrence/index-cast/2",
            "a square in fp16": "add_rms_norm/float-cast/2",
            "a cap that the least sizes hide": "embedding/grid/1",
            "a cap below a size that is refused": "blur_twice/grid/1",
            "a threshold on a norm": "l2_normalize/constant/1",
            "padding above the values": "max_pool2d/padding/2",
            "padding above the values, beside a mask": "masked_block_right/padding/1",
        }.items()
    ],
)
def test_a_mutant_that_needs_a_probe_of_its_own_is_found(name):
    mutant = MUTANTS[name]
    report = warpvet.check(mutant.pair.problem, mutant.pair.kernel, device="sim", fail_fast=True)
    kinds = {one.kind for one in report.findings}
    assert (report.verdict == "fail" or mutant.effect in kinds) and "crash" not in kinds, str(report)


def test_what_counts_as_found():
    def record(verdict, *kinds, stock="pass"):
        return {"verdict": verdict, "stock": stock, "findings": [("warn", "MEM-01", kind) for kind in kinds]}

    right, warned = record("pass"), record("pass", "index-overflow")
    assert outcome("wrong-output", right, record("fail")) == outcome("index-overflow", right, warned) == FOUND
    assert outcome("wrong-output", right, warned) == outcome("wrong-output", right, record("inconclusive")) == MISSED
    uncounted = [
        outcome("index-overflow", warned, warned),
        outcome("wrong-output", record("fail"), record("fail")),
        outcome("wrong-output", right, record("fail", stock="fail")),
        outcome("wrong-output", right, None),
    ]
    assert not {FOUND, MISSED} & set(uncounted)


def test_a_call_that_kills_its_process_loses_no_other(capfd):
    calls = [("{'name': 1}",), ("__import__('os')._exit(1)",), ("1 / 0",), ("{'name': 2}",)]
    assert list(in_processes(eval, calls, jobs=1)) == [{"name": 1}, {"name": 2}]
    assert "ZeroDivisionError" in capfd.readouterr().err


def test_a_sample_is_found_and_its_run_resumes(tmp_path):
    results, words = tmp_path / "results.jsonl", ["--only=^cumsum/(bound|mask|padding|stride|term)", "--sample=3"]
    first = recall(results, *words)
    assert first.returncode == 0 and "3 mutants count" in first.stdout, first.stdout + first.stderr
    lines = results.read_text().splitlines()
    os.truncate(results, results.stat().st_size - 10)
    assert recall(results, *words).stdout == first.stdout
    again = results.read_text().splitlines()
    assert again[:-1] == lines[:-1] and json.loads(again[-1])["name"] == json.loads(lines[-1])["name"]
