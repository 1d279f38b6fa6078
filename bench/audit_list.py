"""Keeps an audit as a list of pointers and verdicts, and prints the list's rates as tables.

python bench/audit_list.py docs/audit.csv [DB ...]

Each database's results first take the place of the listed rows with the same ids.
"""

import argparse
import csv
from collections.abc import Iterable
from pathlib import Path

from warpvet.audit.database import open_database
from warpvet.audit.reports.entries import Entry, read_audit
from warpvet.audit.reports.figures import rate
from warpvet.audit.reports.profiles import GATES, Outcome
from warpvet.contract import LEVELS

Row = dict[str, str]

_LANGUAGES = {"triton": "Triton", "cuda": "CUDA"}
_BREAKS = (
    ("Break a contract", "verdict", {"fail"}),
    ("Break a tolerance-free one", "floor", {"EXC-01", "other"}),
    ("The same, without EXC-01", "floor", {"other"}),
)


def _words(names: Iterable[str]) -> str:
    return " ".join(sorted(set(names)))


def _floor(outcome: Outcome) -> str:
    """Empty with no tolerance-free failure, and `EXC-01` if all of those are about NaN and Inf."""
    free = [fault for fault in outcome.failures if fault.is_tolerance_free]
    return "" if not free else "EXC-01" if all(fault.is_about_nonfinites for fault in free) else "other"


def cells_of(entry: Entry) -> Row:
    own, paper = entry.reading.own, entry.reading.by_profile["paper"]
    return {
        "stock": entry.stock or "",
        "verdict": own.verdict,
        "holds": entry.reading.held or "",
        "failed_gates": _words(fault.gate for fault in own.failures),
        "failed_kinds": _words(fault.kind for fault in own.failures),
        "warned_kinds": _words(fault.kind for fault in own.faults if fault.severity == "warn"),
        "floor": _floor(own),
        "paper_verdict": paper.verdict,
        "paper_failed_gates": _words(fault.gate for fault in paper.failures) or "none",
        "paper_floor": _floor(paper),
        "stated_size_run": str(bool(entry.stated_size_run)).lower(),
        "seconds": str(entry.seconds or ""),
    }


def take_results(rows: list[Row], path: Path) -> None:
    with open_database(path) as database:
        entries = read_audit(database, with_evidence=False).entries
    judged = {entry.id: entry for entry in entries if entry.reading.own.verdict != "pending"}
    for row in rows:
        if row["id"] in judged:
            row |= cells_of(judged[row["id"]])


def share(rows: list[Row], column: str, words: set[str], with_interval: bool = False) -> str:
    """Of those that have one of the words in that column."""
    if not rows:
        return ""
    found = rate(sum(not words.isdisjoint(row[column].split()) for row in rows), len(rows))
    return f"{found['rate']:.1%}" + f" [{100 * found['low']:.1f}, {100 * found['high']:.1f}]" * with_interval


def print_line(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def counted(rows: list[Row], language: str) -> list[Row]:
    """Those that are accepted, and have a verdict."""
    judged = [row for row in rows if row["language"] == language and row["verdict"] in ("pass", "fail")]
    return [row for row in judged if (row["accepted"] == "true" if row["accepted"] else row["stock"] != "fail")]


def print_corpora(rows: list[Row]) -> None:
    print_line("kernels", "rows", "judged", "their problems", "stated size not run", "inconclusive")
    for corpus in dict.fromkeys(row["id"].partition(":")[0] for row in rows):
        listed = [row for row in rows if row["id"].startswith(corpus)]
        judged = [row for row in listed if row["verdict"] != "pending"]
        reduced = sum(row["stated_size_run"] == "false" for row in judged)
        unsettled = sum(row["verdict"] == "inconclusive" for row in judged)
        print_line(corpus, len(listed), len(judged), len({row["problem"] for row in judged}), reduced, unsettled)


def print_rates(groups: list[list[Row]], prefix: str) -> None:
    """`prefix` is that of a profile's columns."""
    print_line("", *_LANGUAGES.values())
    print_line("Accepted, with a verdict", *map(len, groups))
    for label, column, values in _BREAKS:
        print_line(label, *(share(one, f"{prefix}{column}", values, with_interval=True) for one in groups))
    for gate, about in GATES.items():
        if about["in_paper"] or not prefix:
            print_line(gate, *(share(one, f"{prefix}failed_gates", {gate}) for one in groups))


def print_against_stock(rows: list[Row]) -> None:
    for stock, ours in (("pass", "fail"), ("fail", "pass")):
        found = [row["language"] for row in rows if (row["stock"], row["verdict"]) == (stock, ours)]
        print_line(f"The stock test says {stock}, and the verifier {ours}", *map(found.count, _LANGUAGES))


def print_levels(groups: list[list[Row]]) -> None:
    print_line("language", "KernelBench's level", "kernels", *LEVELS)
    for language, group in zip(_LANGUAGES.values(), groups, strict=True):
        for level in ["All", *sorted({row["kernelbench_level"] for row in group})]:
            rows = [row for row in group if level in ("All", row["kernelbench_level"])]
            shares = (share(rows, "holds", set(LEVELS[rank:])) for rank in range(len(LEVELS)))
            print_line(language, level, len(rows), *shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("list", type=Path)
    parser.add_argument("databases", type=Path, nargs="*")
    arguments = parser.parse_args()
    with arguments.list.open(newline="") as file:
        rows = list(csv.DictReader(file))
    for path in arguments.databases:
        take_results(rows, path)
    if arguments.databases:
        draft = arguments.list.with_suffix(".draft")
        with draft.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
        draft.replace(arguments.list)
    groups = [counted(rows, language) for language in _LANGUAGES]
    print_corpora(rows)
    print_rates(groups, "")
    print_against_stock(rows)
    print("\nUnder the paper's profile:")
    print_rates(groups, "paper_")
    print_levels(groups)


if __name__ == "__main__":
    main()
