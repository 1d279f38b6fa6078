"""The data of a report, apart from the ways of printing it. docs/formats.md describes each field."""

import dataclasses
from typing import Any


@dataclasses.dataclass
class Finding:
    """One kind of fault, under one gate."""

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
    level: str | None = None
    accepted: str | None = None
    file: str | None = None
    lifted_by: str | None = None


@dataclasses.dataclass
class ReportFields:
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
    stock_strict: str = "skip"
    constant_problem: bool = False
    level: str | None = None
    holds: str | None = None
    contract: dict[str, Any] = dataclasses.field(default_factory=dict)
    line_coverage: dict[str, Any] | None = None
    unreached: dict[str, list[str]] = dataclasses.field(default_factory=dict)
