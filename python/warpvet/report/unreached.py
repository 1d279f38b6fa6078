"""Works out, and words, what a check had not reached when its time ran out."""

import collections
from collections.abc import Mapping, Sequence

from warpvet import _native
from warpvet.contract import LEVELS
from warpvet.report.fields import ReportFields

_LEFT_OUT = ("not selected", "the contract skips it")
_LOWEST_RANKS = {gate["id"]: LEVELS.index(gate["lowest_level"]) for gate in _native.gates()}


def note_unreached(report: ReportFields, begun: Sequence[str]) -> None:
    """`begun` names a gate each time that it began, which is once for each level. The last was cut short."""
    assert report.level is not None
    finished = collections.Counter(begun[:-1])
    due = [name for name, gate in report.gates.items() if name in begun[-1:] or _is_due(gate)]
    for rank, level in enumerate(LEVELS[: LEVELS.index(report.level) + 1]):
        if gates := [name for name in due if max(finished[name], _LOWEST_RANKS.get(name, 0)) <= rank]:
            report.unreached[level] = gates
    for name in report.unreached.get(report.level, ()):
        if report.gates[name]["status"] == "skip":
            report.gates[name]["reason"] = "time ran out"
    if report.unreached:
        report.notes.append(f"time ran out before it had finished {describe_unreached(report.unreached)}")


def _is_due(gate: Mapping[str, object]) -> bool:
    """A gate that has met an error of its own is not run again, however much time there is."""
    return gate["reason"] not in _LEFT_OUT if gate["status"] == "skip" else not gate["reason"]


def describe_unreached(unreached: Mapping[str, Sequence[str]]) -> str:
    """Levels are judged from the lowest up, so only the first can have been begun."""
    first, *higher = unreached
    return f"{', '.join(unreached[first])} at {first}" + f", or begun {' or '.join(higher)}" * bool(higher)
