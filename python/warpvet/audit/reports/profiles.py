"""Reads one check's findings under each profile, so that no kernel is judged twice."""

import functools
from typing import Any, NamedTuple

from warpvet import _native

GATES = {gate["id"]: gate for gate in sorted(_native.gates(), key=lambda gate: (not gate["in_paper"], gate["id"]))}
KINDS = {kind["name"]: kind for kind in _native.kinds()}
_PAPER_GATES = frozenset(name for name, gate in GATES.items() if gate["in_paper"])


class Fault(NamedTuple):
    gate: str
    kind: str
    severity: str
    # Of both gate and kind: a wrong value is a matter of tolerance under any gate.
    is_tolerance_free: bool
    # Such a fault is also filed under the gate whose probe showed it.
    is_about_nonfinites: bool
    # None if it was stored with no level.
    level: str | None
    is_accepted: bool


@functools.cache
def make_fault(gate: str, kind: str, severity: str, level: str | None, is_accepted: bool) -> Fault:
    about_gate, about_kind = GATES.get(gate, {}), KINDS.get(kind, {})
    tolerance_free = bool(about_gate.get("tolerance_free") and about_kind.get("tolerance_free"))
    return Fault(gate, kind, severity, tolerance_free, "EXC-01" in (gate, about_kind.get("owner")), level, is_accepted)


class Outcome(NamedTuple):
    """What a check came to, without its words. Many rows share each."""

    verdict: str
    applied: frozenset[str]
    in_error: frozenset[str]
    faults: tuple[Fault, ...]

    @property
    def failures(self) -> list[Fault]:
        return [fault for fault in self.faults if fault.severity == "fail"]


def profiles_of(settings: dict[str, Any]) -> list[str]:
    """The audit's own comes first. Another can be read only from checks that ran its gates to the end."""
    return (
        ["default", "paper"]
        if settings["profile"] == "default" and not settings["fail_fast"]
        else [settings["profile"]]
    )


def under(profile: str, outcome: Outcome, settings: dict[str, Any]) -> Outcome:
    if profile == settings["profile"] or outcome.verdict == "pending":
        return outcome
    answered = "CMP-01" in outcome.applied
    faults = []
    for fault in outcome.faults:
        # Without MEM-01, a stray access that costs the answer is filed under the gate that asked.
        gate = "CMP-01" if fault.kind == "out-of-bounds" and not answered else fault.gate
        if gate in _PAPER_GATES:
            severity = "warn" if fault.is_accepted or fault.kind in settings["allow"] else "fail"
            faults.append(make_fault(gate, fault.kind, severity, fault.level, fault.is_accepted))
    in_error = _in_paper(outcome.in_error)
    verdict = _native.verdict(
        failures=sum(fault.severity == "fail" for fault in faults),
        gates_in_error=len(in_error),
        undecidable=outcome.verdict == "inconclusive" and not outcome.in_error,
        values_judged=answered,
    )
    return Outcome(verdict, _in_paper(outcome.applied), in_error, tuple(faults))


@functools.cache
def _in_paper(gates: frozenset[str]) -> frozenset[str]:
    return gates & _PAPER_GATES
