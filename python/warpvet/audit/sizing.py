"""Estimates the GPU memory that a check of a problem needs, before it is given any."""

from warpvet.judge import ask_judge
from warpvet.options import Options
from warpvet.programs import Program, program_of
from warpvet.source import Source

# Two CUDA contexts, the libraries' workspaces, and the probes at small sizes.
OVERHEAD = 3 << 29
# Smaller checks are many, and their peaks seldom meet.
_LARGE = 8 << 30


def gpu_need(problem: str, max_size: float | None = None) -> int:
    """A problem is foreign code, so it is measured where it is always run: in an oracle's sandbox."""
    found = ask_judge(program_of(Source("<problem>", problem)), Program({}), Options(device="cpu"), purpose="measure")
    footprint: dict[str, int] | None = found.get("footprint")
    if footprint is None or (max_size and footprint["size"] > max_size * 2**30):
        return OVERHEAD
    # The judge's own rule for what fits. The reference's runs in fp64 may double it.
    usual = 3 * footprint["bytes"] + 8 * footprint["largest"]
    return OVERHEAD + (2 * usual if usual >= _LARGE else usual)
