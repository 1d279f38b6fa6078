"""The list of an audit's pointers and verdicts gives the rates that its database does."""

import csv
import subprocess
import sys
from pathlib import Path

from corpora import made_up_report, make_database, row

ROOT = Path(__file__).parents[2]


def tables_of(*paths):
    command = [sys.executable, ROOT / "bench/audit_list.py", *paths]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_results_take_the_place_of_listed_rows_and_leave_the_others(tmp_path):
    judged = [
        (row("right", True), made_up_report()),
        (row("nan", True), made_up_report("EXC-01 lost-nan")),
        (row("stray", True), made_up_report("MEM-01 out-of-bounds", "EXC-01 lost-nan")),
        (row("stock-fails"), made_up_report("CMP-01 wrong-value", stock="fail")),
        (row("earlier", True), None),
    ]
    database, listing = make_database(tmp_path / "audit.db", judged), tmp_path / "audit.csv"
    with listing.open("w", newline="") as file:
        writer = csv.DictWriter(file, (ROOT / "docs/audit.csv").read_text().partition("\n")[0].split(","))
        writer.writeheader()
        for one, _ in judged:
            cells = {"id": one.id, "accepted": "true" if one.accepted else "", "language": "triton"}
            verdict = "pass" if one.id == "earlier" else "pending"
            writer.writerow(cells | {"verdict": verdict, "paper_verdict": verdict})

    own, paper = tables_of(listing, database).split("paper's profile")
    for line in (
        "| Accepted, with a verdict | 4 |",
        "| Break a contract | 50.0% ",
        "| Break a tolerance-free one | 50.0% ",
        "| The same, without EXC-01 | 25.0% ",
        "| MEM-01 | 25.0% |",
    ):
        assert line in own
    assert "| Accepted, with a verdict | 4 |" in paper and "| The same, without EXC-01 | 0.0% " in paper
    assert tables_of(listing).startswith(own)


def test_the_manual_has_the_lists_shares_of_each_level():
    levels = [
        line for line in tables_of(ROOT / "docs/audit.csv").splitlines() if line.startswith(("| Triton", "| CUDA"))
    ]
    manual = (ROOT / "docs/real-kernels.md").read_text()
    assert levels and [line for line in levels if line.replace(" 0.0%", " 0%") not in manual] == []
