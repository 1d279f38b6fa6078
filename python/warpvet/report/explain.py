"""The text of `warpvet explain`. Gates and kinds come from the tables that the judge itself uses."""

import difflib
import textwrap
from typing import Any

from warpvet import _native
from warpvet._native import UsageError
from warpvet.contract import LEVELS, WORDS

# Each has a headline, and then more.
_LEVELS = {
    "stated": (
        "right at the problem's own sizes, dtype, layout and arguments",
        "It holds on any ordinary finite values, with other weights and after they change, in both modes, on every "
        "call and autotune configuration, with its gradients, safely, and by its own work. This suits a leaderboard "
        "or a fixed deployment.",
    ),
    "general": (
        "also right at other sizes, on extreme and non-finite values, and on other integers and float arguments",
        "It includes stated, and suits a library's kernel. A kernel that refuses every other size does not hold it, "
        "though each refusal only warns.",
    ),
    "drop-in": (
        "also right on views, in other dtypes, on the caller's stream, and under all of autograd's habits",
        "It includes general, and is what a replacement for the PyTorch module needs. It is the default.",
    ),
}
_WORDS = {
    "level": (
        "the level that decides the verdict",
        'level="general" asks no probe of drop-in. The report says which level held, and which each finding breaks.',
    ),
    "fixed": (
        "these arguments keep their values and their dimensions",
        'As in fixed=["cos", "sin"], for tables that are no free input. An argument goes by its name or its position.',
    ),
    "may_overwrite": (
        "the kernel may spoil these arguments",
        'As in may_overwrite=["x"], in its forward or its backward. The incoming gradient is called grad_output.',
    ),
    "dtypes": ("only these dtypes are promised", 'As in dtypes=["float16", "bfloat16"].'),
    "layouts": ("only these layouts are promised", 'With layouts="dense", the kernel is given no other kind of view.'),
    "skip": ("these gates are left out", 'As in skip=["LAY-01"].'),
    "requires": (
        "conditions that the kernel's arguments must meet",
        'As in requires=["x.shape[1] % 16 == 0", "x.shape[0] <= 4096", "0 < p <= 1", "isfinite(x)", '
        '"is_unique(index)"]. No probe breaks them.',
    ),
    "int_tolerance": (
        "by how much an integer output may be off",
        "int_tolerance=1 suits a kernel that quantises, and rounds a half either way.",
    ),
    "accept": (
        "known findings that only warn, each with its reason",
        'As in accept={"lost-nan": "inputs are checked first"}. The report says so when one no longer occurs.',
    ),
}


def explain(name: str | None) -> str:
    gates = {gate["id"]: gate for gate in sorted(_native.gates(), key=lambda gate: gate["id"])}
    kinds = {kind["name"]: kind for kind in _native.kinds()}
    if name is None:
        lines = ["Gates:", *(f"  {gate['id']}  {gate['title']}" for gate in gates.values()), "", "Kinds:"]
        lines += [f"  {key:16} {_default(kind):5}  {kind['headline']}" for key, kind in kinds.items()]
        lines += ["", "Levels:", *(f"  {level:16} {_LEVELS[level][0]}" for level in LEVELS)]
        return "\n".join([*lines, "", "Words of a contract:", *(f"  {word:16} {_WORDS[word][0]}" for word in WORDS)])
    if name.upper() in gates:
        return _paragraphs(_gate(gates[name.upper()], kinds))
    if name.lower() in kinds:
        return _paragraphs(_kind(kinds[name.lower()]))
    if (level := name.lower().replace("_", "-")) in LEVELS:
        headline, more = _LEVELS[level]
        return _paragraphs([f"{level}: {headline}", more, f"--level {level} holds a kernel to it."])
    if (word := name.lower().lstrip("-").replace("-", "_")) in WORDS:
        return _paragraphs(_word(word))
    close = difflib.get_close_matches(name, [*gates, *kinds, *LEVELS, *WORDS], n=1)
    advice = f"try {close[0]}" if close else "warpvet explain lists them"
    raise UsageError(f"unknown gate, kind, level or word '{name}'; {advice}")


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


def _word(word: str) -> list[str]:
    headline, more = _WORDS[word]
    places = (
        f"Declare it with --{word.replace('_', '-')} or as a keyword in Python, in the problem's CONTRACT, or under "
        "[tool.warpvet] in pyproject.toml. The first of these wins. A kernel can declare nothing for itself."
    )
    return [f"{word}: {headline}", more, places]


def _paragraphs(paragraphs: list[str]) -> str:
    return "\n\n".join(textwrap.fill(paragraph, 100, break_on_hyphens=False) for paragraph in paragraphs)
