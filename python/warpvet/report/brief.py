"""A failed check in a few lines, for a language model's next prompt."""

import os

from warpvet.report.escape import escape
from warpvet.report.record import Report

# Code and figures take about three bytes a token, so with the result's other fields this comes to about 400 tokens.
_MOST_BYTES = 720
_MOST_OTHERS = 4


def render_brief(report: Report) -> str:
    """The first failure, with what is needed to mend it, and the names of the others."""
    first, *others = (finding for finding in report.findings if finding.severity == "fail")
    kinds = list(dict.fromkeys(finding.kind for finding in others if finding.kind != first.kind))
    level = f", at level {first.level}" if first.level else ""
    file = f"{os.path.basename(first.file)}, " if first.file else ""
    shown = first.values or first.inputs
    before = [
        f"[{first.gate}] {first.message} ({first.kind}{level})",
        first.line and clip(f"{file}line {first.line}: {first.source_line or ''}", 110),
        shown and f"input: {clip(shown, 100)}; {clip(first.conditions or '', 80)}",
    ]
    after = [first.help and clip(f"help: {first.help}", 150), kinds and f"also: {', '.join(kinds[:_MOST_OTHERS])}"]
    room = _MOST_BYTES - sum(len(line.encode()) + 1 for line in (*before, *after) if line)
    return "\n".join(line for line in (*before, clip("; ".join([first.detail, *first.notes]), room), *after) if line)


def clip(text: str, most: int = _MOST_BYTES) -> str:
    """At most so many bytes, with control characters spelled out. An error's point is often at its end, which stays."""
    data = "\n".join(map(escape, text.split("\n"))).encode()
    if len(data) <= most:
        return data.decode()
    half = max(1, (most - 5) // 2)
    return f"{data[:half].decode(errors='ignore')} ... {data[-half:].decode(errors='ignore')}"
