"""A report as GitHub Actions' workflow commands, which show each fault beside its line."""

import os

from warpvet.report.escape import escape
from warpvet.report.places import path_in_checkout
from warpvet.report.record import Report
from warpvet.report.text import by_cause, facts_of

_IN_MESSAGE = str.maketrans({"%": "%25", "\n": "%0A"})
_IN_PROPERTY = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


def is_on_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def annotations_of(report: Report) -> list[str]:
    """One line for each cause. An accepted finding is known already, and gets none."""
    lines = []
    for first, *others in by_cause(report):
        if not first.accepted:
            properties = {
                "file": path_in_checkout(first, report.kernel),
                "line": first.line,
                "title": f"warpvet {first.gate} ({first.kind})",
            }
            command = "error" if first.severity == "fail" else "warning"
            lines.append(_command(command, properties, [first.message, *facts_of(first, others)]))
    if report.verdict == "inconclusive":
        lines.append(_command("error", {"title": "warpvet"}, [f"{report.kernel} could not be judged: {report.reason}"]))
    return lines


def _command(name: str, properties: dict[str, str | int | None], lines: list[str]) -> str:
    given = (f"{key}={escape(str(value)).translate(_IN_PROPERTY)}" for key, value in properties.items() if value)
    message = "\n".join(map(escape, lines)).translate(_IN_MESSAGE)
    return f"::{name} {','.join(given)}::{message}"
