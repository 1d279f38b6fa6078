"""A report as SARIF 2.1.0, with one result for each cause. A rule is a kind of finding."""

import json
import urllib.parse
from typing import Any

from warpvet import _native
from warpvet.report.escape import escape
from warpvet.report.fields import Finding
from warpvet.report.places import path_in_checkout
from warpvet.report.record import Report
from warpvet.report.text import by_cause, facts_of

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"


def render_sarif(report: Report, version: str) -> str:
    causes = by_cause(report)
    found = {first.kind for first, *_ in causes}
    rules = [_rule(kind) for kind in _native.kinds() if kind["name"] in found]
    # A run with no results would otherwise read as a pass.
    reasons = [("error", f"could not be judged: {report.reason}")] * (report.verdict == "inconclusive")
    notes = [*reasons, *(("note", note) for note in report.notes)]
    invocation = {
        "executionSuccessful": not reasons,
        "toolExecutionNotifications": [{"level": level, "message": _message([text])} for level, text in notes],
    }
    facts = {name: getattr(report, name) for name in ("verdict", "level", "holds", "contract", "stock", "seed")}
    run = {
        "tool": {"driver": {"name": "warpvet", "version": version, "rules": rules}},
        "invocations": [invocation],
        "results": [_result(first, others, report.kernel) for first, *others in causes],
        "properties": facts | {"device": report.scope["device"]},
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _rule(kind: dict[str, Any]) -> dict[str, Any]:
    return {
        "id": kind["name"],
        "shortDescription": _message([kind["headline"]]),
        "fullDescription": _message([kind["headline"]]),
        "help": _message([kind["help"] or kind["headline"]]),
        "defaultConfiguration": {"level": "warning" if kind["warns"] else "error"},
    }


def _result(first: Finding, others: list[Finding], kernel: str) -> dict[str, Any]:
    path = urllib.parse.quote(path_in_checkout(first, kernel), errors="backslashreplace")
    location: dict[str, Any] = {"artifactLocation": {"uri": f"file://{path}" if path.startswith("/") else path}}
    if first.line:
        snippet = {"snippet": {"text": escape(first.source_line)}} if first.source_line else {}
        location["region"] = {"startLine": first.line} | snippet
    result: dict[str, Any] = {
        "ruleId": first.kind,
        "level": "error" if first.severity == "fail" else "warning",
        "message": _message([f"[{first.gate}] {first.message}", *facts_of(first, others)]),
        "locations": [{"physicalLocation": location}],
        "properties": {"gates": [one.gate for one in (first, *others)], "level": first.level, "replay": first.replay},
    }
    if first.accepted:
        result["suppressions"] = [{"kind": "external", "justification": escape(first.accepted)}]
    return result


def _message(lines: list[str]) -> dict[str, str]:
    """In SARIF a brace begins a placeholder, and `[text](address)` is a link."""
    return {"text": "\n".join(map(escape, lines)).replace("{", "{{").replace("}", "}}").replace("](", "] (")}
