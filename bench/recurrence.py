"""Times each member beside flash-linear-attention on one GPU, and gives both their memory and error.

It needs `fla-core`, whose first calls compile for minutes. `--warm` with one member fills Triton's cache, so several
such processes can do that at once.
"""

import argparse
import functools
import importlib
import importlib.metadata
import statistics
from collections.abc import Callable
from typing import Any

import torch

from warpvet import ops
from warpvet.ops import _samples

HEADS, SIZE = 16, 128
SHAPES = (8, 4096), (1, 32768), (4, 2048)


def load_peer(member: str) -> Any:
    # On Hopper below Triton 3.7.1 it refuses the scalar gate's backward. The errors printed here check its results.
    vars(importlib.import_module("fla.ops.common.chunk_o"))["TRITON_ABOVE_3_7_1"] = True
    return importlib.import_module(f"fla.ops.{member}")


def median_ms(work: Callable[[], object], rounds: int) -> float:
    for _ in range(3):
        work()
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(rounds + 1)]
    marks[0].record()
    for mark in marks[1:]:
        work()
        mark.record()
    torch.cuda.synchronize()
    return float(statistics.median(start.elapsed_time(end) for start, end in zip(marks, marks[1:], strict=False)))


def peak_mebibytes(work: Callable[[], object]) -> float:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    work()
    return (torch.cuda.max_memory_allocated() - before) / 2**20


def train(function: Callable[..., Any], inputs: _samples.Tensors, d_o: torch.Tensor) -> None:
    torch.autograd.grad(function(**inputs)[0], list(inputs.values()), d_o)


def measure(member: str, library: Any, rounds: int) -> dict[str, float]:
    function, figures = _samples.function_of(member, library=library), {}
    for batches, tokens in SHAPES:
        inputs = _samples.sample(member, (batches, tokens, HEADS, SIZE, SIZE), device="cuda")
        leaves = {name: tensor.detach().requires_grad_() for name, tensor in inputs.items()}
        step = functools.partial(train, function, leaves, torch.randn_like(inputs["v"]))
        figures[f"{batches} x {tokens}, ms"] = median_ms(step, rounds)
        if (batches, tokens) == SHAPES[0]:
            figures["its forward, ms"] = median_ms(functools.partial(function, **inputs), rounds)
            figures["its peak, MiB"] = peak_mebibytes(step)
    inputs = _samples.sample(member, (1, 1024, HEADS, SIZE, SIZE), device="cuda")
    errors = _samples.errors(_samples.results(function, inputs), _samples.truth(_samples.function_of(member), inputs))
    return figures | {"error": max(errors.values())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("members", nargs="*", help=f"of {', '.join(_samples.GATES)}; all by default")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--warm", action="store_true", help="only compile the peer's kernels")
    parser.add_argument("--alone", action="store_true", help="leave the peer out")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("it needs an NVIDIA GPU")
    if unknown := set(arguments.members) - set(_samples.GATES):
        parser.error(f"there is no member {min(unknown)}")
    print(
        torch.cuda.get_device_name(), "" if arguments.alone else f"beside fla {importlib.metadata.version('fla-core')}"
    )
    for member in arguments.members or _samples.GATES:
        theirs = (
            {} if arguments.alone else measure(member, load_peer(member), 1 if arguments.warm else arguments.rounds)
        )
        for name, ours in {} if arguments.warm else measure(member, ops, arguments.rounds).items():
            beside = f"fla {theirs[name]:9.4g}   fla / ours {theirs[name] / ours:5.2f}" if theirs else ""
            print(f"{member:17} {name:16} ours {ours:9.4g}   {beside}", flush=True)


if __name__ == "__main__":
    main()
