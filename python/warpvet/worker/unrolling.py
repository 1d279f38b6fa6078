"""Stops a compilation that could not end in time, as soon as that is known.

Triton's time grows with the cube of a function's loads and stores of blocks, and a probe's long sum may unroll into
tens of thousands.
"""

from collections.abc import Callable
from typing import Any

from triton.language.semantic import TritonSemantic

from warpvet.worker.failures import Unrolled

# So many take about as long as the judge would wait.
_MOST_ACCESSES = 1024


class Unrolling:
    def __init__(self) -> None:
        self._limit = _MOST_ACCESSES
        self._is_stated = True
        for name in ("load", "store"):
            setattr(TritonSemantic, name, self._counted(getattr(TritonSemantic, name)))

    def begin(self, is_stated: bool) -> None:
        """At the stated sizes only the deadline holds, and what compiles there raises the limit elsewhere."""
        self._is_stated = is_stated

    def _counted(self, access: Callable[..., Any]) -> Callable[..., Any]:
        def counted(semantic: Any, ptr: Any, *args: Any, **kwargs: Any) -> Any:
            if ptr.type.is_block():
                semantic.warpvet_accesses = count = getattr(semantic, "warpvet_accesses", 0) + 1
                if self._is_stated:
                    self._limit = max(self._limit, 2 * count)
                elif count > self._limit:
                    raise Unrolled(f"it unrolls into over {self._limit:,} loads and stores, too many to compile")
            return access(semantic, ptr, *args, **kwargs)

        return counted
