"""How many hardware queues a worker's CUDA context gets.

A context with one is made three times as fast, and contexts are made one at a time on a GPU. But streams that share a
queue run in order, which would hide the faults of SYN-01. So one is given only where every launch can be seen, and a
candidate that is seen to use a second stream or thread is started again with more.
"""

import os
import re

from warpvet.protocol.messages import Open

_IMPORT = re.compile(r"\b(?:import|from)[ \t]+([\w.]+(?:[ \t]*,[ \t]*[\w.]+)*)")
_UNSEEN_LAUNCHES = re.compile(r"extension|_compile_kernel|compile\b|library|ctypes|__import__|[Ss]tream|[Gg]raph")
_HARMLESS_MODULES = {"torch", "triton", "math", "typing", "numpy", "functools", "itertools", "einops", "__future__"}


def choose_queues(opening: Open) -> None:
    os.environ["CUDA_DEVICE_MAX_CONNECTIONS"] = "1" if opening.role == "oracle" or _sees_every_launch(opening) else "8"


def _sees_every_launch(opening: Open) -> bool:
    source = opening.code.source
    if opening.role != "candidate" or source is None or opening.all_queues or _UNSEEN_LAUNCHES.search(source):
        return False
    lines = (line.strip() for line in source.replace(";", "\n").splitlines())
    imports = (found[1] for line in lines if (found := _IMPORT.match(line)))
    return all(name.strip().partition(".")[0] in _HARMLESS_MODULES for names in imports for name in names.split(","))


def has_one_queue() -> bool:
    return os.environ.get("CUDA_DEVICE_MAX_CONNECTIONS") == "1"
