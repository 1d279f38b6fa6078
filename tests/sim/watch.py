"""Launches a kernel under several schedules, and holds every one of them to the same expectation."""

import copy
import dataclasses
import re
from pathlib import Path

import pytest
import torch

from warpvet import sim
from warpvet.sim.nvcc import find_nvcc

# Zero is the ordered schedule, and odd seeds also end asynchronous work early.
SEEDS = range(6)


def zeros(*shape):
    return torch.zeros(shape, dtype=torch.int32)


def count(size):
    """From one, so that no store of these equals what a fresh buffer holds."""
    return torch.arange(1, size + 1, dtype=torch.int32)


def need_nvcc():
    try:
        find_nvcc()
    except sim.Unsupported:
        pytest.skip("needs nvcc, which was not found")


def result_of(module, *launch, **options):
    """The result, with or without a fault. Fault must be raised exactly when there is one."""
    try:
        result = module.launch(*launch, **options)
    except sim.Fault as fault:
        assert fault.finding.severity == "fault"
        return fault.result
    assert result.finished and all(finding.severity != "fault" for finding in result.findings)
    return result


def ptx_kernel(body):
    """A kernel `k(out)`, with the address of `out` in %out and the thread's index in %t."""
    return f""".version 8.8
.target sm_90a
.address_size 64
.visible .entry k(.param .u64 out)
{{
.reg .pred %p;
.reg .b32 %t, %r;
.reg .b64 %out;
ld.param.u64 %out, [out];
mov.u32 %t, %tid.x;
{body}
ret;
}}
"""


def line_of(text, snippet, after=""):
    return text.count("\n", 0, text.index(snippet, text.index(after))) + 1


class Kernels:
    """The kernels of one file in this folder."""

    def __init__(self, file, arch="sm_90a"):
        need_nvcc()
        self.path = Path(__file__).with_name(file)
        self.module = sim.Module(self.path, arch)

    def run(self, name, grid, block, *args, **options):
        """Each seed gets its own copy of the arguments."""
        copies = [copy.deepcopy(args) for _ in SEEDS]
        results = [result_of(self.module, name, grid, block, *copies[seed], seed=seed, **options) for seed in SEEDS]
        return Runs(self.path, name, results, [own[0] for own in copies])


@dataclasses.dataclass
class Runs:
    path: Path
    kernel: str
    results: list[sim.Result]
    outputs: list
    """The first argument, after each launch."""

    def is_clean(self, output=None):
        for seed, result in zip(SEEDS, self.results, strict=True):
            assert not result.findings, f"seed {seed}: {result.findings}"
        if output is not None:
            self.gives(output)

    def gives(self, output):
        for seed, tensor in zip(SEEDS, self.outputs, strict=True):
            tensor = getattr(tensor, "tensor", tensor)
            assert tensor.tolist() == torch.as_tensor(output).expand_as(tensor).tolist(), f"seed {seed}"

    def faults(self, kind, *snippets, says="", seeds=SEEDS):
        """The gravest finding is of this kind. `snippets` are the source that it names, and `says` is a pattern."""
        self._finds("fault", kind, snippets, says, seeds)

    def departs(self, kind, *snippets, says=""):
        self._finds("departure", kind, snippets, says, SEEDS)

    def _finds(self, severity, kind, snippets, says, seeds):
        source = self.path.read_text()
        lines = [line_of(source, snippet, after=f" {self.kernel}(") for snippet in snippets]

        def fits(finding):
            return (
                (finding.severity, finding.kind) == (severity, kind)
                and finding.file.endswith(self.path.name)
                and finding.line in lines
                and all(re.search(rf"{self.path.name}:{line}\b", finding.message) for line in lines)
                and re.search(rf"in {self.kernel}, thread .+ of block ", finding.message)
                and re.search(says, finding.message)
            )

        for seed in seeds:
            findings = self.results[seed].findings
            wanted = f"seed {seed}: wanted a {kind} {severity} at {lines} that says {says!r}, and got {findings}"
            assert any(map(fits, findings)), wanted
            assert (findings[0].severity, findings[0].kind) == (severity, kind), wanted
