"""The list of mutants that count, as the first stage left it."""

import dataclasses
import difflib
from pathlib import Path
from typing import Any

from ledger import Ledger, Record
from verdicts import Pair

from mutation.catalogue import Parent
from mutation.operators import apply

LIST = Path(__file__).parent / "mutants.jsonl"


def pair_of(parent: Parent) -> Pair:
    return Pair(parent.name, parent.problem, parent.kernel, {"fail_fast": True})


@dataclasses.dataclass(frozen=True)
class Mutant:
    parent: Parent
    name: str
    operator: str
    function: str
    edits: list[list[Any]]
    effect: str
    witness: dict[str, Any]

    def __str__(self) -> str:
        return self.name

    @property
    def pair(self) -> Pair:
        return dataclasses.replace(pair_of(self.parent), name=self.name, kernel=apply(self.parent.kernel, self.edits))

    @property
    def diff(self) -> list[str]:
        lines = difflib.unified_diff(self.parent.kernel.splitlines(), self.pair.kernel.splitlines(), n=0, lineterm="")
        return [line[0] + " " + line[1:].strip() for line in list(lines)[2:] if line[0] != "@"]


def is_current(record: Record | None, parent: Parent) -> bool:
    return record is not None and record["fingerprint"] == parent.fingerprint


def read_mutants(ledger: Ledger, parents: dict[str, Parent]) -> list[Mutant]:
    """Those of a parent that has changed since the search are left out."""
    current = [parent for parent in parents.values() if is_current(ledger.records.get(parent.name), parent)]
    return [Mutant(parent, **one) for parent in current for one in ledger.records[parent.name]["mutants"]]
