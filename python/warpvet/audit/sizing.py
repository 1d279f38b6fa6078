"""Estimates the GPU memory that a check of a problem needs, before it is given any."""

import re

from warpvet.judge import judge_sources
from warpvet.options import Options
from warpvet.source import Source

# Two CUDA contexts, the libraries' workspaces, and the probes at small sizes.
OVERHEAD = 2 << 30


def gpu_need(problem: str) -> int:
    """A problem is foreign code, so it is measured where it is always run: in an oracle's sandbox."""
    question = Source("<problem>", f"from warpvet.audit.measure import answer\nanswer({problem!r})\n")
    report = judge_sources(question, Source("<kernel>", ""), Options(device="cpu"))
    footprint = re.fullmatch(r"footprint ([0-9]+) ([0-9]+)", report.reason or "")
    if footprint is None:
        return OVERHEAD
    held, largest = map(int, footprint.groups())
    # The judge's own rule for what fits, doubled for the reference's runs in fp64.
    return OVERHEAD + 2 * (3 * held + 8 * largest)
