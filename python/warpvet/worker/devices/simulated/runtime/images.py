"""The kernels that nvcc has embedded in a library, and what a GPU would allow each."""

import ctypes
import dataclasses
import re

from warpvet import _native
from warpvet.sim.driver import SHARED_MEMORY

REGISTERS = 65536
_DEFAULT_SHARED = 48 << 10
# A fat binary's header ends with the size of what follows.
_HEADER_BYTES = 16


@dataclasses.dataclass
class Kernel:
    machine: _native.SimModule
    name: str
    # Its own PTX, and that of any function that it may call.
    ptx: str
    registers: int = 32
    static_shared: int = 0
    allowed_shared: int | None = None

    @property
    def most_dynamic_shared(self) -> int:
        return _DEFAULT_SHARED - self.static_shared if self.allowed_shared is None else self.allowed_shared

    @property
    def resident_threads(self) -> int:
        """Each of a multiprocessor's four parts gives its warps registers, eight to a thread at a time."""
        return REGISTERS // 4 // (32 * -(-max(self.registers, 1) // 8) * 8) * 4 * 32

    @property
    def most_threads(self) -> int:
        return min(1024, self.resident_threads)

    def occupancy(self, threads: int, shared: int) -> int:
        by_threads = min(2048, self.resident_threads) // max(32, -(-threads // 32) * 32)
        return min(32, by_threads, (SHARED_MEMORY + 1024) // (self.static_shared + shared + 1024))


def ptx_in(fat_binary: int) -> str:
    """It must not be compressed."""
    size = ctypes.c_uint64.from_address(fat_binary + _HEADER_BYTES - 8).value
    found = re.search(rb"\n\.version \d[^\0]*", ctypes.string_at(fat_binary + _HEADER_BYTES, size))
    if found is None:
        raise _native.Unsupported("the simulator needs PTX, and the library holds only machine code")
    return found[0].decode(errors="replace")


def without_other_kernels(ptx: str, name: str) -> str:
    return re.sub(rf"(?ms)\.entry (?!{re.escape(name)}\b).*?^\}}\s*(?=^\.(?!loc\b|reg\b|param\b)|^\s*//|\Z)", "", ptx)
