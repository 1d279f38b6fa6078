"""How often warpvet rejects right kernels of TorchInductor, Liger and FlagGems. docs/error-rates.md has the method.

compile  has TorchInductor write the kernels that are not written yet
judge    checks every kernel under its contract, and prints the rates and the rejections
explain  seeks a real fault in each rejected kernel, without the gates, and prints the rates again
show     prints the kernels' contracts, problems and sources
"""

import argparse
import collections
import random
import re
from pathlib import Path

from false_rejections.cases import inductor_pairs, is_current, library_pairs
from false_rejections.modules import Module, draw_module
from ledger import Ledger, Record, in_processes, print_rate
from verdicts import Pair, Verdicts, add_flags, failures_of

from warpvet.scheduling.capacity import find_gpus

_REJECTED, _FAULTY = "rejected", "has a real fault"


def compile_all(modules: list[Module], compiled: Ledger, jobs: int) -> int:
    from false_rejections.inductor import compile_module  # It takes seconds to import.

    calls = [(module,) for module in modules if not is_current(compiled.records.get(module.name), module)]
    for record in in_processes(compile_module, calls, jobs):
        compiled.add(record)
    pairs = inductor_pairs(modules, compiled)
    kernels = sum(len(re.findall(r"^def (?:for|back)ward_kernel", pair.kernel, re.MULTILINE)) for pair in pairs)
    print(f"{len(pairs)} of {len(modules)} modules are compiled, to {kernels} Triton kernels")
    return 0 if len(pairs) == len(modules) else 1


def _search_for(record: Record, faults: Ledger) -> Record | None:
    search = faults.records.get(record["name"])
    return search if search and search["key"] == record["key"] else None


def explain(pairs: list[Pair], verdicts: Verdicts, faults: Ledger, arguments: argparse.Namespace) -> None:
    from false_rejections.faults import seek_fault  # It imports PyTorch.

    simulated = arguments.device == "sim" or not find_gpus()
    rejected = {one.name: record for one in pairs if (record := verdicts.of(one)) and record["verdict"] == "fail"}
    folder = arguments.results.with_suffix(".reproducers")
    wanted = [pair for pair in pairs if pair.name in rejected and not _search_for(rejected[pair.name], faults)]
    for search in in_processes(seek_fault, [(pair.name, pair, folder, simulated) for pair in wanted], arguments.jobs):
        faults.add(search | {"key": rejected[search["name"]]["key"]})


def print_scores(pairs: list[Pair], verdicts: Verdicts, faults: Ledger) -> int:
    outcomes = {}
    for pair in sorted(pairs, key=lambda one: one.name):
        record = verdicts.of(pair)
        outcome = record["verdict"] if record else "not judged yet"
        if record and outcome != "pass":
            fault = (_search_for(record, faults) or {}).get("fault")
            outcome = outcome if outcome != "fail" else _FAULTY if fault else _REJECTED
            shown = f"; {fault['result']} is wrong on {fault['input'] or 'the stated inputs'}" if fault else ""
            print(f"{outcome.upper()} {pair.name}: {failures_of(record)}{shown}")
        outcomes[pair.name] = outcome
    print(dict(collections.Counter(outcomes.values())))
    right = {name: outcome == _REJECTED for name, outcome in outcomes.items() if outcome in ("pass", _REJECTED)}
    print("Rejected, of those with a verdict and no real fault shown, with Wilson's 95% intervals:")
    for source in "", "inductor", "liger", "gems":
        print_rate(source or "in all", [rejected for name, rejected in right.items() if name.startswith(source)])
    return 0 if right and not {_REJECTED, "not judged yet"} & set(outcomes.values()) else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stage", choices=["compile", "judge", "explain", "show"])
    parser.add_argument("--modules", type=int, default=440, help="how many to draw for TorchInductor")
    parser.add_argument("--compiled", type=Path, default=Path("build/inductor.jsonl"), help="their kernels")
    add_flags(parser, "rejections.jsonl")
    arguments = parser.parse_args()
    modules = [one for one in map(draw_module, range(arguments.modules)) if re.search(arguments.only, one.name)]
    compiled = Ledger(arguments.compiled)
    if arguments.stage == "compile":
        return compile_all(modules, compiled, arguments.jobs)

    pairs = inductor_pairs(modules, compiled)
    if len(pairs) < len(modules):
        print(f"{len(modules) - len(pairs)} modules are left out, since they are not compiled")
    pairs += [pair for pair in library_pairs() if re.search(arguments.only, pair.name)]
    # In this order a run that is cut short is still a random sample.
    pairs = sorted(pairs, key=lambda one: random.Random(f"{arguments.seed} {one.name}").random())[: arguments.sample]
    if arguments.stage == "show":
        for pair in pairs:
            print(f"# {pair.name}: {pair.options}\n{pair.problem}\n# {pair.name}: the kernel\n{pair.kernel}")
        return 0
    verdicts, faults = Verdicts(arguments), Ledger(arguments.results.with_suffix(".faults.jsonl"))
    if arguments.stage == "judge":
        verdicts.judge(verdicts.unsettled(pairs))
    else:
        explain(pairs, verdicts, faults, arguments)
    return print_scores(pairs, verdicts, faults)


if __name__ == "__main__":
    raise SystemExit(main())
