"""Gives the lines that a report names as the user wrote them."""

import re

from warpvet.report.fields import ReportFields
from warpvet.source import SOLUTION_PACKAGE, Source

# The sandbox's folder that a solution's files are unpacked into.
_UNPACKED = re.compile(rf"/\S*?/candidate/{SOLUTION_PACKAGE}/")


def quote_lines(report: ReportFields, kernel: Source) -> None:
    """A line of any other file comes quoted from the worker."""
    lines = dict(enumerate(kernel.text.split("\n"), start=1))
    for finding in report.findings:
        finding.file, finding.detail = _in_solution(finding.file, kernel), _UNPACKED.sub("", finding.detail)
        if finding.line and finding.file is None:
            is_added = kernel.own_lines is not None and finding.line > kernel.own_lines
            finding.source_line = None if is_added else lines.get(finding.line, "").strip()[:200] or None
            finding.line = None if is_added else finding.line
    for gap in report.line_coverage["gaps"] if report.line_coverage else ():
        gap["file"] = _in_solution(gap["file"], kernel)
        if gap["file"] is None:
            gap["source_line"] = lines.get(gap["line"], "").strip()[:200] or None


def _in_solution(file: str | None, kernel: Source) -> str | None:
    path = file.rpartition(f"/candidate/{SOLUTION_PACKAGE}/")[2] if file else None
    return file if path == file else f"{kernel.name.rpartition('#')[0] or kernel.name}#{path}"
