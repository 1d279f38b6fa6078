"""How many hardware queues a worker's CUDA context gets.

A context with one is made three times as fast, and contexts are made one at a time on a GPU. But streams that share a
queue run in order, which would hide the faults of SYN-01. So one is given only where every launch can be seen, and a
candidate that is seen to use a second stream or thread is started again with more.

Copies have queues of their own. One of those serves an extension that copies only on the caller's stream.
"""

import os
import re

from warpvet.protocol.messages import Open

_IMPORT = re.compile(r"\b(?:import|from)[ \t]+([\w.]+(?:[ \t]*,[ \t]*[\w.]+)*)")
_UNSEEN_CODE = r"_compile_kernel|(\.|import [^#\n]*)compile\b|library|ctypes|__import__|[Gg]raph"
_UNSEEN_LAUNCHES = re.compile(rf"{_UNSEEN_CODE}|extension|[Ss]tream")
_OTHER_COPIES = re.compile(
    rf"{_UNSEEN_CODE}|\bload\(|#include *\"|Memcpy|Memset|cublas|cudnn|thrust|std::(thread|async)|class_\b"
    r"|\b(set\w*)?Stream\b|Stream(Create|Guard|FromPool|PerThread)|cuda\.\w*stream|default-stream"
)
# A benchmark's task is carried in the kernel's source, by the names of its files.
_CARRIED_MODULE = re.compile(r"'(\w+)\.py': ")
_HARMLESS_MODULES = set("torch triton math typing numpy functools itertools collections einops __future__".split())


def choose_queues(opening: Open) -> None:
    source = opening.code.source
    if opening.role == "oracle":
        launches = copies = 1
    elif opening.role != "candidate" or source is None or opening.all_queues:
        launches = copies = 8
    else:
        unknown = _imported_by(source) - _HARMLESS_MODULES
        launches = 8 if unknown or _UNSEEN_LAUNCHES.search(source) else 1
        may_copy = unknown - set(_CARRIED_MODULE.findall(source)) or _OTHER_COPIES.search(source)
        copies = launches if may_copy else 1
    os.environ.update(CUDA_DEVICE_MAX_CONNECTIONS=str(launches), CUDA_DEVICE_MAX_COPY_CONNECTIONS=str(copies))


def _imported_by(source: str) -> set[str]:
    lines = (line.strip() for line in source.replace(";", "\n").splitlines())
    imports = (found[1] for line in lines if (found := _IMPORT.match(line)))
    return {name.strip().partition(".")[0] for names in imports for name in names.split(",")}


def may_hide_streams() -> bool:
    """Whether the candidate may make a stream or a launch that no monitor sees, as C++ can."""
    return os.environ.get("CUDA_DEVICE_MAX_COPY_CONNECTIONS") != "1"


def has_one_queue() -> bool:
    return os.environ.get("CUDA_DEVICE_MAX_CONNECTIONS") == "1"
