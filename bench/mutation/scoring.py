"""Says what each verdict means for recall, and prints the rates and the survivors."""

import collections
from collections.abc import Callable, Sequence

from ledger import Record, print_rate
from verdicts import Verdicts, failures_of

from mutation.mutants import Mutant, pair_of

FOUND, MISSED = "found", "missed"


def _reports_overflow(record: Record) -> bool:
    return any(kind == "index-overflow" for _, _, kind in record["findings"])


def _reports_grid(record: Record) -> bool:
    return "on its second and third axes" in record["text"]


def outcome(effect: str, parent: Record | None, mutant: Record | None) -> str:
    """FOUND, MISSED, or why the mutant is not counted. One that is inconclusive is missed."""
    if parent and parent["verdict"] != "pass":
        return "its parent does not pass"
    if not parent or not mutant:
        return "not judged yet"
    if mutant["stock"] == "fail":
        return "fails the stock test on this device"
    if mutant["verdict"] == "fail":
        return FOUND
    if effect == "index-overflow" and _reports_overflow(mutant):
        return "its parent overflows too" if _reports_overflow(parent) else FOUND
    if effect == "grid-limit" and _reports_grid(mutant):
        return "its parent has such a grid too" if _reports_grid(parent) else FOUND
    return MISSED


def outcome_of(mutant: Mutant, verdicts: Verdicts) -> str:
    return outcome(mutant.effect, verdicts.of(pair_of(mutant.parent)), verdicts.of(mutant.pair))


def print_scores(mutants: Sequence[Mutant], verdicts: Verdicts, held_out: set[str]) -> None:
    outcomes = {mutant.name: outcome_of(mutant, verdicts) for mutant in mutants}
    counted = [mutant for mutant in mutants if outcomes[mutant.name] in (FOUND, MISSED)]
    for parent in {mutant.parent.name: mutant.parent for mutant in mutants}.values():
        if (record := verdicts.of(pair_of(parent))) and record["verdict"] != "pass":
            print(f"PARENT {parent.name}: {record['verdict']}: {failures_of(record)}")
    for mutant in sorted(counted, key=lambda one: (one.effect, one.name)):
        if outcomes[mutant.name] == MISSED and (record := verdicts.of(mutant.pair)):
            warnings = sorted({kind for _, _, kind in record["findings"]})
            print(f"SURVIVOR {mutant.name}: {record['verdict']} {record['reason'] or ''} {warnings}")
            print(f"    {mutant.effect} on {mutant.witness or 'the stated inputs'}, in {mutant.function}")
            print(*(f"    {line}" for line in mutant.diff), sep="\n")
    print(f"{dict(collections.Counter(outcomes.values()))}")
    print(f"{len(counted)} mutants count, from {len({mutant.parent.name for mutant in counted})} parents")
    groupings: dict[str, Callable[[Mutant], str]] = {
        "In all": lambda one: "found",
        "By parent": lambda one: "held out" if one.parent.name in held_out else "not held out",
        "By operator": lambda one: one.operator,
        "By the witness's effect": lambda one: one.effect,
        "By the witness's input": lambda one: "another" if one.witness else "the stated one",
    }
    for title, group_of in groupings.items():
        print(f"{title}, with Wilson's 95% intervals:")
        for group in sorted(set(map(group_of, counted))):
            print_rate(group, [outcomes[one.name] == FOUND for one in counted if group_of(one) == group])
