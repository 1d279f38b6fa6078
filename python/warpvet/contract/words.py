"""Reads each word of a contract, as a keyword, a flag or a file may give it, into one form that JSON can hold."""

import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from warpvet._native import UsageError
from warpvet.contract.requirements import parse_requirement
from warpvet.protocol.messages import DimensionRule, Layout, Level, Terms, ValueRule

# Only the words that were declared.
Contract = dict[str, Any]

LEVELS: tuple[str, ...] = typing.get_args(Level)
_DTYPES = {"float32": "fp32 float", "float16": "fp16 half", "bfloat16": "bf16", "float64": "fp64 double"}
_MOST_TOLERANCE = 1000
# Among the dtypes, it stands for those that the problem's inputs are in.
STATED_DTYPES = "stated"


def listed(given: Any) -> list[Any]:
    """One item stands for a list of it, and None for an empty one."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given] * (given is not None)


def names_in(given: Any) -> list[str]:
    return [name.strip() for item in listed(given) for name in str(item).split(",") if name.strip()]


def _one_of(name: Any, known: Iterable[str], what: str) -> str:
    if not isinstance(name, str) or name not in known:
        raise UsageError(f"unknown {what} {name!r:.60}; the {what}s are {', '.join(known)}")
    return name


def _some_names(given: Any, word: str) -> list[str]:
    if not (names := names_in(given)):
        raise UsageError(f"the list of {word} is empty")
    return names


def _arguments(given: Any) -> list[str]:
    for item in listed(given):
        if not isinstance(item, str | int) or isinstance(item, bool):
            raise UsageError(f"an argument goes by its name or its position, and not as a {type(item).__name__}")
    return names_in(given)


def _dtypes(given: Any) -> list[str]:
    full_names = {short: name for name, shorts in _DTYPES.items() for short in shorts.split()}
    names = (name.removeprefix("torch.") for name in _some_names(given, "dtypes"))
    return [_one_of(full_names.get(name, name), [*_DTYPES, STATED_DTYPES], "dtype") for name in names]


def _layouts(given: Any) -> list[str]:
    return [_one_of(name, typing.get_args(Layout), "layout") for name in _some_names(given, "layouts")]


def _requirements(given: Any) -> list[str]:
    for text in (texts := listed(given)):
        parse_requirement(text)
    return [text.strip() for text in texts]


def _int_tolerance(given: Any) -> int:
    if type(given) is not int or not 0 <= given <= _MOST_TOLERANCE:
        raise UsageError(f"int_tolerance must be a whole number from 0 to {_MOST_TOLERANCE}, not {given!r:.60}")
    return given


def _acceptances(given: Any) -> dict[str, str]:
    pairs = given.items() if isinstance(given, Mapping) else (str(item).partition("=")[::2] for item in listed(given))
    accepted = {}
    for finding, reason in pairs:
        if not isinstance(reason, str) or not reason.strip():
            raise UsageError(f"accept needs a reason for {finding!r:.60}, as in 'lost-nan=inputs are checked first'")
        gate, colon, kind = str(finding).rpartition(":")
        accepted[f"{gate.strip().upper()}{colon}{kind.strip()}"] = reason.strip()
    return accepted


_READERS: dict[str, Callable[[Any], Any]] = {
    "level": lambda given: _one_of(given, LEVELS, "level"),
    "fixed": _arguments,
    "may_overwrite": _arguments,
    "dtypes": _dtypes,
    "layouts": _layouts,
    "skip": lambda given: [gate.upper() for gate in names_in(given)],
    "requires": _requirements,
    "int_tolerance": _int_tolerance,
    "accept": _acceptances,
}
WORDS = tuple(_READERS)


def read_words(given: Mapping[Any, Any]) -> Contract:
    """Raises UsageError for an unknown word or a bad value. A word that is None was not declared."""
    words = {_one_of(word, WORDS, "word"): value for word, value in given.items()}
    return {word: read(words[word]) for word, read in _READERS.items() if words.get(word) is not None}


def terms_of(contract: Contract) -> Terms:
    rules = [rule for text in contract.get("requires", ()) for rule in parse_requirement(text)]
    return Terms(
        fixed=contract.get("fixed", []),
        may_overwrite=contract.get("may_overwrite", []),
        dimensions=[rule for rule in rules if isinstance(rule, DimensionRule)],
        values=[rule for rule in rules if isinstance(rule, ValueRule)],
        dtypes=[] if STATED_DTYPES in contract.get("dtypes", ()) else contract.get("dtypes", []),
        int_tolerance=contract.get("int_tolerance", 0),
    )
