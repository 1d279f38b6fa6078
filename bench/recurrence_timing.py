"""What the benchmarks of the recurrences share: times and memory on a GPU."""

import statistics
from collections.abc import Callable
from typing import Any

import torch

from warpvet.ops import _samples

Work = Callable[[], object]


def median_ms(work: Work, rounds: int) -> float:
    for _ in range(3):
        work()
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(rounds + 1)]
    marks[0].record()
    for mark in marks[1:]:
        work()
        mark.record()
    torch.cuda.synchronize()
    return float(statistics.median(start.elapsed_time(end) for start, end in zip(marks, marks[1:], strict=False)))


def peak_mebibytes(work: Work) -> float:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    work()
    return (torch.cuda.max_memory_allocated() - before) / 2**20


def held_mebibytes(function: Callable[..., Any], inputs: _samples.Tensors, **options: Any) -> float:
    """What a forward keeps for its backward, beyond its inputs and its output."""
    before = torch.cuda.memory_allocated()
    o = function(**{name: tensor.detach().requires_grad_() for name, tensor in inputs.items()}, **options)[0]
    return float(torch.cuda.memory_allocated() - before - o.nbytes) / 2**20


def step_of(function: Callable[..., Any], inputs: _samples.Tensors, **options: Any) -> Work:
    """The forward with the backward, on one thread.

    Handing it to the thread of autograd can take as long as our kernels, and a model pays that only once a step.
    """
    leaves = {name: tensor.detach().requires_grad_() for name, tensor in inputs.items()}
    d_o = torch.randn_like(inputs["v"])

    def step() -> object:
        with torch.autograd.set_multithreading_enabled(False):
            return torch.autograd.grad(function(**leaves, **options)[0], list(leaves.values()), d_o)

    return step
