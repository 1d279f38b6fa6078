"""Estimates the GPU memory that a check of a problem needs, before it is given any."""

import hashlib

from warpvet.options import Options
from warpvet.programs import Program, program_of
from warpvet.request import ask_judge
from warpvet.source import Source

# Two CUDA contexts, the libraries' workspaces, and the probes at small sizes.
OVERHEAD = 3 << 29
# Checks that need less than this are many, and their peaks seldom meet.
_LARGE = 8 << 30
_MOST_REMEMBERED = 1 << 16


class GpuNeeds:
    """Remembers each problem's need, since a corpus or a trainer has many kernels for one problem."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._known: dict[bytes, int] = {}

    def of(self, problem: str, time_limit: float | None = None) -> int:
        """In bytes. A problem is foreign code, so it is measured in the sandbox, where it is always run."""
        key = hashlib.sha256(problem.encode()).digest()
        if (known := self._known.get(key)) is not None:
            return known
        program = program_of(Source("<problem>", problem))
        on_cpu = Options(device="cpu", pass_env=self._options.pass_env, allow_read=self._options.allow_read)
        found = ask_judge(program, Program(), on_cpu, purpose="measure", time_limit=time_limit, shares_reference=True)
        need = _need(found.get("footprint"), self._options.max_size)
        if len(self._known) >= _MOST_REMEMBERED:
            self._known.clear()
        if found["hindrance"] != "time-limit":
            self._known[key] = need
        return need


def _need(footprint: dict[str, int] | None, max_size: float | None) -> int:
    if footprint is None or (max_size and footprint["size"] > max_size * 2**30):
        return OVERHEAD
    # This is the judge's own rule for what fits. The reference's runs in fp64 may double it.
    usual = 3 * footprint["bytes"] + 8 * footprint["largest"]
    return OVERHEAD + (2 * usual if usual >= _LARGE else usual)
