"""A report as a compiler would print it: one block for each cause, then a summary."""

import collections
import json
import shlex
from typing import Any

from warpvet.report.coverage import describe_coverage
from warpvet.report.escape import escape
from warpvet.report.fields import Finding, ReportFields
from warpvet.report.places import place_of

_COLOURS = {"fail": "1;31", "warn": "1;33", "inconclusive": "1;33", "pass": "1;32"}
_VERDICTS = {"fail": "FAILED", "pass": "PASSED", "inconclusive": "INCONCLUSIVE"}
_STATUSES = {
    "fail": "failed",
    "error": "in error",
    "unfinished": "unfinished",
    "warn": "warned",
    "pass": "passed",
    "skip": "skipped",
}
_GUARDS = {
    "no_network": "no network",
    "read_only_files": "read-only files",
    "private_files": "private files",
    "own_processes": "own processes",
}
_STOCK = {"pass": "passes", "fail": "fails", "skip": "was not run"}


def render_text(report: ReportFields, colour: bool = False) -> str:
    def paint(text: str, severity: str) -> str:
        return f"\x1b[{_COLOURS[severity]}m{text}\x1b[0m" if colour else text

    lines = []
    for first, *others in by_cause(report):
        label = f"{'error' if first.severity == 'fail' else 'warning'}[{first.gate}]"
        lines += [f"{paint(label, first.severity)}: {first.message} ({first.kind})"]
        lines += [*describe(first, report.kernel, others), ""]
    lines += [escape(f"note: {note}") for note in _notes(report)]
    if report.timing:
        lines.append(_describe_timing(report.timing))
    if report.reason:
        lines.append(escape(f"could not be judged: {report.reason}"))
    unfinished = set().union(*report.unreached.values())
    counts = collections.Counter(
        "unfinished" if name in unfinished and gate["status"] != "fail" else gate["status"]
        for name, gate in report.gates.items()
    )
    tally = ", ".join(f"{counts[status]} {word}" for status, word in _STATUSES.items() if counts[status])
    setting = ", ".join(filter(None, [report.scope["device_name"], f"seed {report.seed}", f"{report.seconds:.1f} s"]))
    summary = [paint(_VERDICTS[report.verdict], report.verdict), f"{tally} ({setting})", _describe_holds(report)]
    return "\n".join([*lines, "  ".join(filter(None, summary))])


def by_cause(report: ReportFields) -> list[list[Finding]]:
    """Failures come first, among the causes and within each."""
    causes = collections.defaultdict(list)
    for finding in sorted(report.findings, key=lambda one: one.severity != "fail"):
        causes[finding.cause].append(finding)
    return list(causes.values())


def describe(finding: Finding, kernel: str, others: list[Finding]) -> list[str]:
    place = place_of(finding, kernel) + (f"      {finding.source_line or ''}" if finding.line else "")
    return [escape(line) for line in (f"  --> {place}", *(f"   = {fact}" for fact in facts_of(finding, others)))]


def facts_of(finding: Finding, others: list[Finding]) -> list[str]:
    """All but its headline and its place. `others` share its cause. Nothing is escaped yet."""
    facts = []
    if finding.inputs:
        shown = finding.values or finding.inputs
        shrunk = f"smallest failing input, shrunk from {finding.shrunk_from}" if finding.shrunk_from else "input"
        facts += [f"{shrunk}:  {shown}", f"probe: {finding.conditions}"]
    facts += [finding.detail, *finding.notes]
    facts += [f"also seen by {', '.join(other.gate for other in others)}"] if others else []
    facts += [f"level: {finding.level}"] if finding.level else []
    facts += [f"accepted: {finding.accepted}"] if finding.accepted else []
    facts += [f"help: {finding.help}"] if finding.help else []
    if finding.lifted_by and not finding.accepted:
        facts.append(f"if the kernel does not promise this, declare {finding.lifted_by}")
    return facts + ([f"warpvet replay {shlex.quote(finding.replay)}"] if finding.replay else [])


def describe_contract(contract: dict[str, Any]) -> str:
    """As keywords of `check`."""
    return ", ".join(f"{word}={json.dumps(value, ensure_ascii=False)}" for word, value in contract.items())


def _describe_holds(report: ReportFields) -> str:
    if report.level is None or _is_replay(report) or (report.verdict == "inconclusive" and report.holds is None):
        return ""
    asked = "" if report.holds == report.level else f"; {report.level} was asked"
    return f"holds {report.holds or 'no level'}{asked}"


def _is_replay(report: ReportFields) -> bool:
    return any(gate["reason"] == "not replayed" for gate in report.gates.values())


def _describe_timing(timing: dict[str, Any]) -> str:
    kernel, reference = timing["kernel"], timing["reference"]
    clock = (
        "confirmed from outside" if timing["clock"] == "inside" else "taken from outside, as its own clock ran short"
    )
    return (
        f"time: {kernel['median']:.3g} ms against the reference's {reference['median']:.3g} ms, a speed-up of "
        f"{timing['speedup']:.3g} (median of {kernel['calls']}; {clock}, within {timing['resolution']:.2g} ms)"
    )


def _notes(report: ReportFields) -> list[str]:
    notes = [f"declared: {describe_contract(report.contract)}"] * bool(report.contract) + report.notes
    skipped = collections.defaultdict(list)
    for name, gate in report.gates.items():
        if gate["status"] == "skip" and gate["reason"] not in ("not replayed", "not selected", "time ran out"):
            skipped[gate["reason"]].append(name)
    if report.verdict == "inconclusive" and not any(gate["probes"] for gate in report.gates.values()):
        return notes
    for reason, gates in skipped.items():
        notes.append(f"skipped {', '.join(gates) if len(gates) < 8 else f'{len(gates)} gates'}: {reason}")
    if report.holds and any(gate["reason"] == "not selected" for gate in report.gates.values()):
        notes.append("the level that it holds speaks only of the selected gates")
    notes += describe_coverage(report.line_coverage) if report.verdict == "pass" else []
    guards = report.scope["guards"]
    notes.append("guards: " + ", ".join(name if guards.get(key) else f"{name} OFF" for key, name in _GUARDS.items()))
    if not _is_replay(report):
        notes.append(f"the stock allclose test {_STOCK[report.stock]}")
    return notes
