"""Times each member beside its peers on one GPU, and gives the memory and the error of each.

The peers are in recurrence_peers.py, and their first calls compile for minutes. `--warm` with one case and one peer
fills that peer's cache, so several such processes can do that at once. Start fewer than there are cores, since they
take turns to measure. The case `packed` is Gated DeltaNet as a model calls it.
"Kept" is with `disable_recompute=True`.
"""

import argparse
import functools
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from recurrence_peers import PEERS, tune_in_turn
from recurrence_timing import held_mebibytes, median_ms, peak_mebibytes, step_of

from warpvet import ops
from warpvet.ops import _samples

HEADS, SIZE = 16, 128
BATCH, LONG = (8, 4096), (1, 32768)
CASES = *_samples.GATES, "packed"
Figures = Iterator[tuple[str, float]]


def drawn(member: str, batches: int, tokens: int) -> _samples.Tensors:
    return _samples.sample(member, (batches, tokens, HEADS, SIZE, SIZE), device="cuda")


def as_timed(function: Any) -> Any:
    """With no final state, for which a peer would use other kernels."""
    return lambda output_final_state, **inputs: (function(**inputs)[0], ())


def measure_times(member: str, library: Any, rounds: int, barely_forgets: bool) -> Figures:
    function = _samples.function_of(member, library=library)
    for shape in BATCH, LONG:
        inputs, name = drawn(member, *shape), "{} x {}".format(*shape)
        if barely_forgets:
            inputs["g"] /= 128
            name += ", barely forgets"
        yield f"{name}, ms", median_ms(step_of(function, inputs), rounds)
        if library is ops:
            yield f"{name}, kept, ms", median_ms(step_of(function, inputs, disable_recompute=True), rounds)
        if shape == BATCH:
            yield f"{name}, forward, ms", median_ms(functools.partial(function, **inputs), rounds)


def measure(member: str, library: Any, rounds: int) -> Figures:
    function, inputs = _samples.function_of(member, library=library), drawn(member, *BATCH)
    for barely_forgets in (False, True) if "g" in inputs else (False,):
        yield from measure_times(member, library, rounds, barely_forgets)
    yield "peak, MiB", peak_mebibytes(step_of(function, inputs))
    yield "held, MiB", held_mebibytes(function, inputs)
    if library is ops:
        yield "held, kept, MiB", held_mebibytes(function, inputs, disable_recompute=True)
        with _samples.backend("sm_80"):
            yield "{} x {}, sm_80, ms".format(*BATCH), median_ms(step_of(function, inputs), rounds)
        yield from measure_growth(member)
    inputs = drawn(member, 1, 1024)
    found = _samples.results(as_timed(function), inputs)
    yield "error", max(_samples.errors(found, _samples.truth(as_timed(_samples.function_of(member)), inputs)).values())


def measure_packed(library: Any, rounds: int) -> Figures:
    """16 key heads and 32 value heads, l2norm in the kernel, and 16,384 tokens in eight sequences of seeded lengths."""
    tokens = 16384
    inputs = _samples.sample("gated_delta_rule", (1, tokens, 2 * HEADS, SIZE, SIZE), group=2, device="cuda")
    offsets = torch.tensor([0, *sorted(random.Random(0).sample(range(1, tokens), 7)), tokens], device="cuda")
    step = step_of(library.chunk_gated_delta_rule, inputs, cu_seqlens=offsets, use_qk_l2norm_in_kernel=True)
    yield "ms", median_ms(step, rounds)
    yield "peak, MiB", peak_mebibytes(step)


def measure_growth(member: str) -> Figures:
    """Of one sequence, from 32,768 tokens to ten times as many."""
    costs = []
    for tokens in 32768, 327680:
        step = step_of(_samples.function_of(member), drawn(member, 1, tokens))
        costs.append((median_ms(step, 5), peak_mebibytes(step)))
    yield "10x tokens, time", costs[1][0] / costs[0][0]
    yield "10x tokens, peak", costs[1][1] / costs[0][1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; all by default")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="all by default, or name none")
    parser.add_argument("--warm", action="store_true", help="only compile the peers' kernels")
    parser.add_argument("--json", type=Path, help="also write the figures here, for recurrence_chart.py")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("it needs an NVIDIA GPU")
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)}")
    if arguments.warm:
        tune_in_turn()
    versions = {name: PEERS[name].version() for name in arguments.peers}
    record: dict[str, Any] = {"gpu": torch.cuda.get_device_name(), "peers": versions, "cases": {}}
    print(record["gpu"], versions)
    for case in arguments.cases or CASES:
        member = "gated_delta_rule" if case == "packed" else case
        run = measure_packed if case == "packed" else functools.partial(measure, member)
        libraries = {} if arguments.warm else {"warpvet": ops}
        libraries |= {name: PEERS[name].load(member) for name in arguments.peers if case in PEERS[name].members}
        for library, functions in libraries.items():
            figures = record["cases"].setdefault(case, {})[library] = {}
            for name, figure in run(functions, 1 if arguments.warm else arguments.rounds):
                figures[name] = figure
                print(f"{case:17} {library:9} {name:40} {figure:9.4g}", flush=True)
                # Each is kept as it comes, since a later case's tensors may not fit.
                if arguments.json:
                    arguments.json.write_text(json.dumps(record, indent=1))


if __name__ == "__main__":
    main()
