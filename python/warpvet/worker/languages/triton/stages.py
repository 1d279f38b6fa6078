"""Spares Triton the later stages of a compilation whose code it has lowered before.

Triton compiles again whenever a size changes its divisibility, or a configuration its number of stages. Often that
changes no instruction. A stage is left out only if its whole input is the same, so the machine code is Triton's own.
"""

import collections
import dataclasses
import functools
import hashlib
from collections.abc import Callable
from typing import Any

from triton._C.libtriton import get_cache_invalidating_env_vars
from triton.backends.nvidia.compiler import CUDABackend

HOOKS = """
    triton.backends.nvidia.compiler:CUDABackend.make_llir triton.backends.nvidia.compiler:CUDABackend.make_ptx
    triton.backends.nvidia.compiler:CUDABackend.make_cubin
"""


def reuse_stages() -> None:
    for name in ("make_llir", "make_ptx", "make_cubin"):
        setattr(CUDABackend, name, _remembering(getattr(CUDABackend, name)))


def _remembering(stage: Callable[..., Any]) -> Callable[..., Any]:
    known: dict[bytes, tuple[Any, Any]] = {}

    @functools.wraps(stage)
    def remembered(backend: Any, code: Any, metadata: dict[str, Any], options: Any, *rest: Any) -> Any:
        # Loops have been pipelined by now, so the number of stages is in the code if it matters.
        settings = dataclasses.replace(options, num_stages=0), backend.target, rest, get_cache_invalidating_env_vars()
        key = hashlib.sha256(f"{settings}{code}".encode()).digest()
        if key not in known:
            noted = collections.ChainMap({}, metadata)
            known[key] = stage(backend, code, noted, options, *rest), noted.maps[0]
        result, written = known[key]
        metadata.update(written)
        return result

    return remembered
