"""Times each member beside flash-linear-attention on one GPU, and gives both their memory and error.

It needs `fla-core`, whose first calls compile for minutes. `--warm` with one member fills Triton's cache, so several
such processes can do that at once. The case `packed` is Gated DeltaNet as a model calls it. fla hands work to
`flash-qla` where that is installed, so time those two in separate environments. "Kept" is with
`disable_recompute=True`.
"""

import argparse
import functools
import importlib.metadata
import json
import random
from pathlib import Path
from typing import Any

import torch
from recurrence_timing import held_mebibytes, load_peer, median_ms, peak_mebibytes, step_of

from warpvet import ops
from warpvet.ops import _samples

HEADS, SIZE = 16, 128
SHAPES = (8, 4096), (1, 32768), (4, 2048)
CASES = *_samples.GATES, "packed"
# Each package's name in print, and its cases.
PEERS = {"fla-core": ("fla", CASES), "flash-qla": ("FlashQLA", ("gated_delta_rule", "packed"))}
Figures = dict[str, float]


def drawn(member: str, batches: int, tokens: int) -> _samples.Tensors:
    return _samples.sample(member, (batches, tokens, HEADS, SIZE, SIZE), device="cuda")


def measure(member: str, library: Any, rounds: int) -> Figures:
    function, figures = _samples.function_of(member, library=library), {}
    for batches, tokens in SHAPES:
        inputs = drawn(member, batches, tokens)
        step = step_of(function, inputs)
        figures[f"{batches} x {tokens}, ms"] = median_ms(step, rounds)
        if library is ops:
            figures[f"{batches} x {tokens}, kept, ms"] = median_ms(
                step_of(function, inputs, disable_recompute=True), rounds
            )
        if (batches, tokens) == SHAPES[0]:
            figures["its forward, ms"] = median_ms(functools.partial(function, **inputs), rounds)
            figures["its peak, MiB"] = peak_mebibytes(step)
            figures["it holds, MiB"] = held_mebibytes(function, inputs)
            if library is ops:
                figures["kept, it holds, MiB"] = held_mebibytes(function, inputs, disable_recompute=True)
    inputs = drawn(member, 1, 1024)
    found, expected = _samples.results(function, inputs), _samples.truth(_samples.function_of(member), inputs)
    return figures | {"error": max(_samples.errors(found, expected).values())}


def measure_packed(library: Any, rounds: int) -> Figures:
    """16 key heads and 32 value heads, l2norm in the kernel, and 16,384 tokens in eight sequences of seeded lengths."""
    tokens = 16384
    inputs = _samples.sample("gated_delta_rule", (1, tokens, 2 * HEADS, SIZE, SIZE), group=2, device="cuda")
    offsets = torch.tensor([0, *sorted(random.Random(0).sample(range(1, tokens), 7)), tokens], device="cuda")
    step = step_of(library.chunk_gated_delta_rule, inputs, cu_seqlens=offsets, use_qk_l2norm_in_kernel=True)
    return {"ms": median_ms(step, rounds), "peak, MiB": peak_mebibytes(step)}


def measure_growth(member: str, rounds: int) -> Figures:
    """Of one sequence, from 32,768 tokens to ten times as many."""
    costs = []
    for tokens in 32768, 327680:
        step = step_of(_samples.function_of(member), drawn(member, 1, tokens))
        costs.append((median_ms(step, rounds), peak_mebibytes(step)))
    return {"10x tokens, time": costs[1][0] / costs[0][0], "10x tokens, peak": costs[1][1] / costs[0][1]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; all by default")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--warm", action="store_true", help="only compile the peer's kernels")
    parser.add_argument("--peer", choices=PEERS, default="fla-core")
    parser.add_argument("--alone", action="store_true", help="leave the peer out")
    parser.add_argument("--json", type=Path, help="also write the figures here, for recurrence_chart.py")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("it needs an NVIDIA GPU")
    peer_name, cases = PEERS[arguments.peer]
    if unknown := set(arguments.cases) - set(cases):
        parser.error(f"there is no case {min(unknown)} for {peer_name}")
    peer = "" if arguments.alone else f"{peer_name} {importlib.metadata.version(arguments.peer)}"
    record: dict[str, Any] = {"gpu": torch.cuda.get_device_name(), "peer": peer, "cases": {}}
    print(record["gpu"], peer)
    for case in arguments.cases or cases:
        member = "gated_delta_rule" if case == "packed" else case
        run = measure_packed if case == "packed" else functools.partial(measure, member)
        theirs = run(load_peer(arguments.peer, member), 1 if arguments.warm else arguments.rounds) if peer else {}
        if arguments.warm:
            continue
        ours: Figures = {}
        record["cases"][case] = {"ours": ours, "theirs": theirs}
        # Each part is kept as it comes, since the growth's tensors may not fit.
        parts = [functools.partial(run, ops, arguments.rounds), functools.partial(measure_growth, member, 5)]
        for part in parts[: 1 if case == "packed" else 2]:
            for name, figure in part().items():
                ours[name] = figure
                beside = f"peer {theirs[name]:9.4g}   ratio {theirs[name] / figure:5.2f}" if name in theirs else ""
                print(f"{case:17} {name:22} ours {figure:9.4g}   {beside}", flush=True)
            if arguments.json:
                arguments.json.write_text(json.dumps(record, indent=1))


if __name__ == "__main__":
    main()
