"""How many wrong kernels warpvet finds, among mutants of right ones. docs/error-rates.md has the method.

search   draws mutants and seeks their witnesses, for each parent that is new or has changed
judge    checks the mutants and their parents, and prints the rates and the survivors
confirm  asks the mutants' witnesses of their compiled code, on the simulator
show     prints the mutants' problems and kernels
"""

import argparse
import collections
import random
import re
from pathlib import Path

from ledger import Ledger, in_processes, print_rate
from mutation.breeding import breed
from mutation.catalogue import Parent, held_out, read_parents
from mutation.confirming import can_be_confirmed, confirm
from mutation.mutants import LIST, Mutant, is_current, pair_of, read_mutants
from mutation.scoring import FOUND, MISSED, outcome_of, print_scores
from verdicts import Verdicts, add_flags


def search(parents: dict[str, Parent], ledger: Ledger, arguments: argparse.Namespace) -> int:
    def is_done(parent: Parent) -> bool:
        record = ledger.records.get(parent.name)
        return is_current(record, parent) and ledger.records[parent.name]["seed"] == arguments.draw

    wanted = [parent for parent in parents.values() if re.search(arguments.only, parent.name)]
    calls = [(parent, arguments.draw) for parent in wanted if arguments.again or not is_done(parent)]
    for record in in_processes(breed, calls, arguments.jobs):
        ledger.add(record)
        print(f"  {record['name']}: {record['trials']} inputs; {record['outcomes']}", flush=True)
    ledger.tidy(parents)
    done = list(filter(is_done, wanted))
    outcomes = sum(
        (collections.Counter(ledger.records[one.name]["outcomes"]) for one in done), collections.Counter[str]()
    )
    print(f"{len(done)} parents, {sum(one.has_backward for one in done)} with a backward: {dict(outcomes)}")
    return 0 if done == wanted else 1


def judge(mutants: list[Mutant], held: set[str], arguments: argparse.Namespace) -> int:
    verdicts = Verdicts(arguments)
    parents = [pair_of(parent) for parent in dict.fromkeys(mutant.parent for mutant in mutants)]
    verdicts.judge(verdicts.unsettled(parents))
    wanted = {"not judged yet", *[MISSED] * arguments.again}
    verdicts.judge([mutant.pair for mutant in mutants if outcome_of(mutant, verdicts) in wanted])
    print_scores(mutants, verdicts, held)
    outcomes = {outcome_of(mutant, verdicts) for mutant in mutants}
    return 0 if FOUND in outcomes and not {MISSED, "not judged yet", "its parent does not pass"} & outcomes else 1


def confirm_all(mutants: list[Mutant], jobs: int) -> int:
    calls = [(mutant,) for mutant in mutants if can_be_confirmed(mutant)]
    records = list(in_processes(confirm, calls, jobs))
    for record in records:
        print(f"  {record['name']}: {record['effect']}; on the simulator: {record['shows'] or 'NOTHING'}")
    confirmed = [bool(record["shows"]) for record in records] + [False] * (len(calls) - len(records))
    print_rate("confirmed", confirmed)
    return 0 if confirmed and all(confirmed) else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stage", choices=["search", "judge", "confirm", "show"])
    parser.add_argument("--parents", choices=["open", "held-out", "all"], default="open", help="whose mutants to take")
    parser.add_argument("--mutants", type=Path, default=LIST, help="the list that the search writes")
    parser.add_argument(
        "--draw", type=int, default=0, help="the seed of the mutants, and of which parents are held out"
    )
    add_flags(parser, "recall.jsonl")
    arguments = parser.parse_args()
    parents, ledger = read_parents(), Ledger(arguments.mutants)
    if arguments.stage == "search":
        return search(parents, ledger, arguments)

    for parent in parents.values():
        if not is_current(ledger.records.get(parent.name), parent):
            print(f"{parent.name} is left out, since it has changed; run the search again")
    held = held_out(list(parents), arguments.draw)
    names = {"open": parents.keys() - held, "held-out": held, "all": set(parents)}[arguments.parents]
    mutants = [one for one in read_mutants(ledger, parents) if one.parent.name in names]
    mutants = [one for one in mutants if re.search(arguments.only, one.name)]
    # In this order a run that is cut short is still a random sample.
    mutants = sorted(mutants, key=lambda one: random.Random(f"{arguments.seed} {one.name}").random())[
        : arguments.sample
    ]
    if arguments.stage == "judge":
        return judge(mutants, held, arguments)
    if arguments.stage == "confirm":
        return confirm_all(mutants, arguments.jobs)
    for mutant in mutants:
        print(f"# {mutant.name}: the problem\n{mutant.pair.problem}\n# {mutant.name}: the kernel\n{mutant.pair.kernel}")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
