import dataclasses
from typing import Any

from warpvet.source import Source

SCHEMA = 1


@dataclasses.dataclass
class Finding:
    """One kind of fault, under one gate. docs/formats.md describes each field."""

    gate: str
    kind: str
    severity: str
    tolerance_free: bool
    message: str
    detail: str
    line: int | None
    source_line: str | None
    cause: int
    inputs: str | None
    values: str | None
    conditions: str | None
    shrunk_from: str | None
    notes: list[str]
    help: str | None
    probe: dict[str, Any]
    replay: str | None = None


@dataclasses.dataclass
class Report:
    """`str(report)` is the text that `warpvet check` prints, and `to_dict()` its JSON."""

    verdict: str
    reason: str | None
    kernel: str
    scope: dict[str, Any]
    seed: int
    profile: str
    stock: str
    gates: dict[str, dict[str, Any]]
    findings: list[Finding]
    notes: list[str]
    seconds: float
    timing: dict[str, Any] | None = None
    hindrance: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA} | dataclasses.asdict(self)

    def __str__(self) -> str:
        from warpvet.report.text import render_text

        return render_text(self)


def make_report(found: dict[str, Any], kernel: Source, seed: int, profile: str, seconds: float) -> Report:
    lines = dict(enumerate(kernel.text.split("\n"), start=1))
    return Report(
        verdict=found["verdict"],
        reason=found["reason"],
        kernel=kernel.name,
        scope=found["scope"] | {"guards": found["guards"]},
        seed=seed,
        profile=profile,
        stock=found["stock"],
        gates=dict(sorted(found["gates"].items())),
        findings=[
            Finding(**one, source_line=lines.get(one["line"], "").strip()[:200] or None) for one in found["findings"]
        ],
        notes=found["notes"],
        seconds=round(seconds, 3),
        hindrance=found["hindrance"],
    )
