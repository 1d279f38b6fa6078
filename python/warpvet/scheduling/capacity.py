"""What a machine has to offer its checks."""

import contextlib
import itertools

from warpvet import _native
from warpvet.machine import usable_cores, usable_memory

_HOST_MEMORY_FOR_A_JOB = 2 << 30


def find_gpus() -> dict[str, int]:
    """The bytes of memory of each GPU, by its name as a device."""
    found = {}
    with contextlib.suppress(_native.CannotJudge):
        for ordinal in itertools.count():
            found[f"cuda:{ordinal}"] = _native.describe_gpu(ordinal)["memory"]
    return found


def free_memory(gpu: str) -> int:
    """In bytes. A GPU that cannot even be asked has no room."""
    try:
        return int(_native.free_gpu_memory(int(gpu.partition(":")[2])))
    except _native.CannotJudge:
        return 0


def jobs_for(cores: int, memory: int, on_gpu: bool) -> int:
    # A check on a shared GPU spends about a third of its time waiting for it, and needs no core meanwhile.
    return max(1, min(cores + on_gpu * cores // 2, memory // _HOST_MEMORY_FOR_A_JOB))


def default_jobs(on_gpu: bool = False) -> int:
    return jobs_for(usable_cores(), usable_memory(), on_gpu)
