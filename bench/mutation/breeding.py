"""The first stage: draws each parent's mutants, and keeps those that count."""

import collections
import random
from typing import Any

import torch

from mutation.catalogue import Parent
from mutation.emulator.launch import Emulated
from mutation.operators import OPERATORS, apply, candidates
from mutation.running import poisoned_memory
from mutation.witnesses import Search

# For one operator and one parent. The first keeps an operator with many sites from filling the list.
_MOST_KEPT, _MOST_DRAWN, _MOST_SEARCHED = 2, 30, 4


def breed(parent: Parent, seed: int) -> dict[str, Any]:
    torch.set_num_threads(1)
    outcomes: collections.Counter[str] = collections.Counter()
    mutants = []
    with poisoned_memory():
        search = Search(parent)
        search.prepare(seed)
        if not search.passes_stock_test(search.kernel) or search.questions[0].scene.trial.to_dict():
            raise ValueError(f"{parent.name} is not right on its stated inputs")
        seen = {parent.kernel}
        for operator in OPERATORS:
            changes = list(candidates(parent.kernel, operator, search.attributes()))
            random.Random(f"{seed} {parent.name} {operator}").shuffle(changes)
            own: collections.Counter[str] = collections.Counter()
            for function, edits in changes[:_MOST_DRAWN]:
                if own["counted"] == _MOST_KEPT or own["counted"] + own["no witness"] == _MOST_SEARCHED:
                    break
                if (source := apply(parent.kernel, edits)) in seen:
                    continue
                seen.add(source)
                mutant = Emulated(source)
                if not search.passes_stock_test(mutant):
                    own["fails the stock test"] += 1
                elif found := search.witness(mutant, thorough=operator == "grid"):
                    own["counted"] += 1
                    name = f"{parent.name}/{operator}/{own['counted']}"
                    place = {"name": name, "operator": operator, "function": function, "edits": edits}
                    mutants.append(place | {"effect": found[0], "witness": found[1].to_dict()})
                else:
                    own["no witness"] += 1
            outcomes += own
    head = {"name": parent.name, "fingerprint": parent.fingerprint, "seed": seed, "trials": len(search.questions)}
    return head | {"outcomes": dict(outcomes), "mutants": mutants}
