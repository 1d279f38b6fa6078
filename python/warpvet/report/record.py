"""The `Report` that users get, and how it is made from what the native judge returns."""

import dataclasses
from typing import Any

from warpvet.report.fields import Finding, ReportFields
from warpvet.report.lines import quote_lines
from warpvet.report.text import render_text
from warpvet.source import Source

SCHEMA = 1


@dataclasses.dataclass
class Report(ReportFields):
    """`str(report)` is the text that `warpvet check` prints, and `to_dict()` its JSON."""

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA} | dataclasses.asdict(self)

    def __str__(self) -> str:
        return render_text(self)


def make_report(found: dict[str, Any], kernel: Source, seed: int, profile: str, seconds: float) -> Report:
    report = Report(
        verdict=found["verdict"],
        reason=found["reason"],
        kernel=kernel.name,
        scope=found["scope"] | {"guards": found["guards"]},
        seed=seed,
        profile=profile,
        stock=found["stock"],
        gates=dict(sorted(found["gates"].items())),
        findings=[Finding(**one) for one in found["findings"]],
        notes=found["notes"],
        seconds=round(seconds, 3),
        hindrance=found["hindrance"],
        stock_strict=found["stock_strict"],
        constant_problem=found["constant_problem"],
        level=found["level"],
        holds=found["holds"],
        contract=found["contract"],
        line_coverage=found["line_coverage"],
    )
    quote_lines(report, kernel)
    return report
