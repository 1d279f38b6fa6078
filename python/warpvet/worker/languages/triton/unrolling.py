"""Shortens a compilation that would take minutes, and stops one that could not end in time as soon as that is known.

Triton's time grows far faster than a kernel's loads and stores of blocks, and a probe's long sum may unroll into
tens of thousands. A product of blocks unrolls too, and a probe may give attention a head of thousands.
"""

import math
import re
from collections.abc import Callable
from typing import Any
from unittest import mock

from triton._C.libtriton import passes
from triton.backends.nvidia.compiler import CUDABackend
from triton.language.semantic import TritonSemantic

from warpvet.protocol.messages import Conditions
from warpvet.sim.driver import SHARED_MEMORY
from warpvet.worker.failures import Unrolled

HOOKS = """
    triton.language.semantic:TritonSemantic.load triton.language.semantic:TritonSemantic.store
    triton.language.semantic:TritonSemantic.arange triton.language.semantic:TritonSemantic.dot
    triton.backends.nvidia.compiler:CUDABackend.make_ttir triton.backends.nvidia.compiler:CUDABackend.make_ttgir
    triton._C.libtriton:passes.ttgpuir.add_coalesce
"""
# With more, the pass that lays them out for speed takes longer than all the rest of the compiler.
_MOST_COALESCED = 100
# So many different ones take longer than the judge would wait.
_MOST_DIFFERENT = 1024
# Repeats are merged only after the front end, which is slow too.
_MOST_WRITTEN = 4096
# A block of a whole long row takes ptxas many seconds. One that the kernel's own limit allows is worth them.
_LONGEST_BLOCK = 1 << 13
_LONGEST_AIMED_BLOCK = 1 << 16
_BLOCK_ACCESS = re.compile(r"\btt\.(?:load|store) .*x!tt\.ptr<")
# A false hint does harm only once accesses are widened, and a product's shared memory depends on their layout.
_DEPENDS_ON_LAYOUT = re.compile(r"tt\.(divisibility|contiguity|constancy) = dense|\.assume\b|\btt\.dot")


def is_uncoalesced(kernel: Any) -> bool:
    return hasattr(getattr(kernel, "metadata", None), "uncoalesced")


class Unrolling:
    def __init__(self) -> None:
        self._is_limited = False
        self._usual = 0
        self._usual_operand = self._usual_block = 0
        self._longest_block: int | None = None
        TritonSemantic.arange = self._sizing_blocks(TritonSemantic.arange)
        for name in ("load", "store"):
            setattr(TritonSemantic, name, self._counting_written(getattr(TritonSemantic, name)))
        TritonSemantic.dot = self._sizing_operands(TritonSemantic.dot)
        CUDABackend.make_ttgir = staticmethod(self._counting_different(CUDABackend.make_ttgir))

    def begin(self, conditions: Conditions) -> None:
        """Within the stated sizes only the deadline holds, and what compiles there raises the limits past them."""
        self._is_limited = conditions.past_stated
        longest = _LONGEST_AIMED_BLOCK if conditions.is_aimed else _LONGEST_BLOCK
        self._longest_block = longest if conditions.far_past_stated else None

    def _hold(self, count: int, most: int) -> None:
        if not self._is_limited:
            self._usual = max(self._usual, count)
        elif count > (limit := max(most, 2 * self._usual)):
            raise Unrolled(f"it unrolls into over {limit:,} loads and stores, too many to compile")

    def _counting_written(self, access: Callable[..., Any]) -> Callable[..., Any]:
        def counted(semantic: Any, ptr: Any, *args: Any, **kwargs: Any) -> Any:
            if ptr.type.is_block():
                semantic.warpvet_accesses = getattr(semantic, "warpvet_accesses", 0) + 1
                self._hold(semantic.warpvet_accesses, _MOST_WRITTEN)
            return access(semantic, ptr, *args, **kwargs)

        return counted

    def _sizing_blocks(self, arange: Callable[..., Any]) -> Callable[..., Any]:
        def sized(semantic: Any, start: Any, end: Any, *args: Any, **kwargs: Any) -> Any:
            length = end - start if isinstance(start, int) and isinstance(end, int) else 0
            if self._longest_block is None:
                self._usual_block = max(self._usual_block, length)
            elif length > max(self._longest_block, self._usual_block):
                raise Unrolled(f"it has a block of {length:,} elements, too many to compile")
            return arange(semantic, start, end, *args, **kwargs)

        return sized

    def _sizing_operands(self, dot: Callable[..., Any]) -> Callable[..., Any]:
        def sized(semantic: Any, *args: Any, **kwargs: Any) -> Any:
            size = max(math.prod(map(int, one.shape)) * one.dtype.primitive_bitwidth // 8 for one in args[:2])
            if not self._is_limited:
                self._usual_operand = max(self._usual_operand, size)
            elif size > max(SHARED_MEMORY, self._usual_operand):
                raise Unrolled(f"an operand of tl.dot takes {size >> 10:,} KiB, more than a block's shared memory")
            return dot(semantic, *args, **kwargs)

        return sized

    def _counting_different(self, lower: Callable[..., Any]) -> Callable[..., Any]:
        def counted(module: Any, metadata: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
            text = str(module)
            count = len(_BLOCK_ACCESS.findall(text))
            self._hold(count, _MOST_DIFFERENT)
            if count <= _MOST_COALESCED or _DEPENDS_ON_LAYOUT.search(text):
                return lower(module, metadata, *args, **kwargs)
            metadata["uncoalesced"] = True
            with mock.patch.object(passes.ttgpuir, "add_coalesce", lambda manager: None):
                return lower(module, metadata, *args, **kwargs)

        return counted
