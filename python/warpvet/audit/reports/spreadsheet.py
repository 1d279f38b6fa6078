"""An audit as CSV, with one line for each row."""

import csv
import functools
import io
from typing import Any

from warpvet.audit.database import read_texts
from warpvet.audit.reports.entries import Audit, Entry, Reading
from warpvet.audit.reports.sample import Drawn
from warpvet.report.escape import escape

_COLUMNS = (
    *("id", "source", "operator_class", "accepted", "stock", "verdict", "paper_verdict", "failed_gates"),
    *("failed_kinds", "warned_kinds", "tolerance_free", "disputed", "stated_size_run", "seconds", "reason"),
    *("line", "detail", "file", "level", "holds"),
)
_SAMPLE_COLUMNS = ("stratum", "stratum_size", "problem", "kernel")
_FLAGS = {None: "", True: "true", False: "false"}
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def render_csv(audit: Audit, sample: list[Drawn] | None) -> str:
    out = io.StringIO()
    # Quotes keep a cell whole in a spreadsheet that also splits at semicolons or tabs.
    writer = csv.writer(out, quoting=csv.QUOTE_ALL, lineterminator="\n")
    if sample is None:
        writer.writerow(_COLUMNS)
        writer.writerows(_cells(audit, entry) for entry in audit.entries)
    else:
        writer.writerow(_COLUMNS + _SAMPLE_COLUMNS)
        for entry, stratum, size in sample:
            assert entry.pair is not None
            texts = [
                "\n".join(map(escape, text.expandtabs(4).split("\n")))
                for text in read_texts(audit.database, entry.pair)
            ]
            writer.writerow([*_cells(audit, entry), stratum, size, *map(_inert, texts)])
    return out.getvalue().removesuffix("\n")


def _cells(audit: Audit, entry: Entry) -> list[Any]:
    findings = zip(entry.reading.own.faults, audit.evidence[entry.pair], strict=True)
    first = next((evidence for fault, evidence in findings if fault.severity == "fail"), None)
    return [
        *(_text(entry.id), _text(entry.source), entry.operator_class, _FLAGS[entry.accepted], entry.stock),
        *_verdict_cells(entry.reading),
        *(_FLAGS[entry.is_disputed], _FLAGS[entry.stated_size_run], entry.seconds, _text(entry.reason)),
        *((first.line, _text(first.detail), _text(first.file)) if first else ("", "", "")),
        *(entry.reading.level, entry.reading.held),
    ]


@functools.cache
def _verdict_cells(reading: Reading) -> tuple[str, ...]:
    own, paper = reading.own, reading.by_profile.get("paper")
    lists = (
        {fault.gate for fault in own.failures},
        {fault.kind for fault in own.failures},
        {fault.kind for fault in own.faults if fault.severity == "warn"},
    )
    floor = any(fault.is_tolerance_free for fault in own.failures)
    return own.verdict, paper.verdict if paper else "", *(" ".join(sorted(names)) for names in lists), _FLAGS[floor]


def _text(text: str | None) -> str:
    return _inert(escape(text)) if text else ""


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that begins as a formula does."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
