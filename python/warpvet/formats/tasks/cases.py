"""Turns the cases that a task lists into its stated sizes, and into conditions on the others."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from warpvet._native import UsageError
from warpvet.source import Source

_Case = TypeVar("_Case")


def chosen(problem: Source, cases: Sequence[_Case]) -> _Case | None:
    """The one that the user asked for, if any."""
    if problem.case is None:
        return None
    if type(problem.case) is not int or not 1 <= problem.case <= len(cases):
        raise UsageError(f"{problem.name} has the cases 1 to {len(cases)}, and no case {problem.case!r:.40}")
    return cases[problem.case - 1]


def largest(cases: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return dict(max(cases, key=lambda case: math.prod(_sizes(case))))


def conditions(cases: Sequence[Mapping[str, Any]], stated: Mapping[str, Any]) -> list[str]:
    """A kernel may count on whatever holds of every case. One case alone shows no pattern, and sets no condition."""
    if all(case == cases[0] for case in cases):
        return []
    found = []
    for name in (name for name, value in stated.items() if _is_size(value)):
        sizes = [case[name] for case in [*cases, stated] if _is_size(case.get(name))]
        if min(sizes) == max(sizes):
            found.append(f"{name} == {sizes[0]}")
            continue
        found.append(f"{min(sizes)} <= {name} <= {max(sizes)}")
        if all(size.bit_count() == 1 for size in sizes):
            found.append(f"is_power_of_two({name})")
        elif (step := math.gcd(*sizes)) % 2 == 0:
            found.append(f"{name} % {step & -step} == 0")
    return found


def _is_size(value: Any) -> bool:
    return type(value) is int and 0 < value < 2**56


def _sizes(case: Mapping[str, Any]) -> list[int]:
    values = (item for value in case.values() for item in (value if isinstance(value, list) else [value]))
    return list(filter(_is_size, values))
