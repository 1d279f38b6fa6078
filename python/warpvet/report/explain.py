"""The text of `warpvet explain`. It comes from the tables that the judge itself uses."""

import difflib
import textwrap
from typing import Any

from warpvet import _native
from warpvet._native import UsageError


def explain(name: str | None) -> str:
    gates = {gate["id"]: gate for gate in sorted(_native.gates(), key=lambda gate: gate["id"])}
    kinds = {kind["name"]: kind for kind in _native.kinds()}
    if name is None:
        lines = ["Gates:", *(f"  {gate['id']}  {gate['title']}" for gate in gates.values()), "", "Kinds:"]
        return "\n".join(lines + [f"  {key:16} {_default(kind):5}  {kind['headline']}" for key, kind in kinds.items()])
    if name.upper() in gates:
        return _paragraphs(_gate(gates[name.upper()], kinds))
    if name.lower() in kinds:
        return _paragraphs(_kind(kinds[name.lower()]))
    close = difflib.get_close_matches(name, [*gates, *kinds], n=1)
    raise UsageError(
        f"unknown gate or kind '{name}'; " + (f"try {close[0]}" if close else "warpvet explain lists them")
    )


def _default(kind: dict[str, Any]) -> str:
    return "warns" if kind["warns"] else "fails"


def _gate(gate: dict[str, Any], kinds: dict[str, Any]) -> list[str]:
    owned = [name for name, kind in kinds.items() if kind["owner"] == gate["id"]]
    return [
        f"{gate['id']}: {gate['title']}",
        f"A right kernel {gate['contract']}.",
        gate["method"],
        f"It uses {'no' if gate['tolerance_free'] else 'a'} tolerance, and is {'' if gate['in_paper'] else 'not '}"
        "in the paper profile." + (f" Its own kinds: {', '.join(owned)}." if owned else ""),
    ]


def _kind(kind: dict[str, Any]) -> list[str]:
    flag = "--deny" if kind["warns"] else "--allow"
    owner = f"It breaks {kind['owner']}." if kind["owner"] else "Any gate may find it."
    return [
        f"{kind['name']}: {kind['headline']}",
        f"{owner} By default it {_default(kind)}; {flag} {kind['name']} changes that.",
        *([f"help: {kind['help']}"] if kind["help"] else []),
    ]


def _paragraphs(paragraphs: list[str]) -> str:
    return "\n\n".join(textwrap.fill(paragraph, 100, break_on_hyphens=False) for paragraph in paragraphs)
