"""What a recorded case is, and the PTX that all of them share."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from values import noise


class Tiled(NamedTuple):
    """A tensor map over `bits`, less the last `padding` elements of each row."""

    bits: np.ndarray
    kind: str
    box: tuple[int, ...]
    swizzle: int = 0
    nan_fill: bool = False
    padding: int = 0


class Case(NamedTuple):
    """One launch of the kernel `test`. It reads `source`, and what it leaves in `target` is recorded."""

    ptx: str
    grid: int
    block: int
    source: np.ndarray | Tiled
    target: np.ndarray | Tiled
    # What went into the element of the flattened target at an index.
    describe: Callable[[int], str]
    # Which of the simulator's elements will do, given the H100's and then its own.
    agrees: Callable[[np.ndarray, np.ndarray], np.ndarray] = np.equal


def bits_of(argument):
    return argument.bits if isinstance(argument, Tiled) else argument


def expand(pattern):
    """Brace expansion, as in a shell."""
    choice = re.search(r"\{([^{}]*)\}", pattern)
    if not choice:
        return pattern.split()
    if " " in pattern:
        return [name for word in pattern.split() for name in expand(word)]
    before, after = pattern[: choice.start()], pattern[choice.end() :]
    return [name for option in choice[1].split(",") for name in expand(before + option + after)]


def registers(first, count):
    return "{" + ", ".join(f"%r{first + i}" for i in range(count)) + "}"


def module(body, declarations="", shared=0, tiled=None, cluster=1):
    """`body` finds the global addresses %source and %target, and the shared addresses %tile and %barrier.

    The parameter that `tiled` names is a tensor map, and its register holds the map's generic address.
    """
    parameters, addresses = [], []
    for name in ("source", "target"):
        if name == tiled:
            parameters.append(f".param .align 64 .b8 {name}[128]")
            addresses.append(f"mov.b64 %{name}, {name}; cvta.param.u64 %{name}, %{name};")
        else:
            parameters.append(f".param .u64 {name}")
            addresses.append(f"ld.param.u64 %{name}, [{name}]; cvta.to.global.u64 %{name}, %{name};")
    if shared:
        declarations += f"\n.shared .align 1024 .b8 tile[{shared}];\n.shared .align 8 .b64 barriers[4];"
        addresses.append("mov.u32 %tile, tile; mov.u32 %barrier, barriers;")
    text = f"""
        .version 8.7
        .target sm_90a
        .address_size 64
        {declarations}
        .visible .entry test({", ".join(parameters)})
        {f".explicitcluster .reqnctapercluster {cluster}" if cluster > 1 else ""}
        {{
        .reg .pred %p<8>, %first;
        .reg .b16 %h<8>;
        .reg .b32 %r<160>, %thread, %block, %index, %lane, %warp, %tile, %barrier, %offset, %near;
        .reg .b64 %x<8>, %source, %target, %far;
        {" ".join(addresses)}
        mov.u32 %thread, %tid.x; mov.u32 %block, %ctaid.x; mov.u32 %index, %ntid.x;
        mad.lo.u32 %index, %index, %block, %thread;
        and.b32 %lane, %thread, 31; shr.u32 %warp, %thread, 5; setp.eq.u32 %first, %thread, 0;
        {body}
        ret;
        }}
    """
    # One statement a line, so that a fault's line number names it.
    return "".join(f"{line.strip()}\n" for line in text.replace(";", ";\n").splitlines() if line.strip())


def copy_tile(size, threads, into_shared):
    """Ordinary accesses, from %source to the tile or from the tile to %target."""
    words = registers(156, 4)
    if into_shared:
        label, base, move = "fill", "%source", f"ld.global.v4.b32 {words}, [%far]; st.shared.v4.b32 [%near], {words};"
    else:
        label, base, move = "dump", "%target", f"ld.shared.v4.b32 {words}, [%near]; st.global.v4.b32 [%far], {words};"
    return f"""
        shl.b32 %offset, %thread, 4;
        {label}:
        add.u32 %near, %tile, %offset; cvt.u64.u32 %far, %offset; add.u64 %far, %far, {base};
        {move}
        add.u32 %offset, %offset, {16 * threads}; setp.lt.u32 %p7, %offset, {size};
        @%p7 bra {label};
    """


def wait_for_phase(label, parity, barrier="%barrier"):
    return f"{label}: mbarrier.try_wait.parity.shared::cta.b64 %p7, [{barrier}], {parity}; @!%p7 bra {label};"


def per_thread(body, block=32, grid=1, declarations="", shared=0, cluster=1):
    """Each thread gets random words in %r0 to %r3, from the address %x0. `keep %r;` records a register or predicate."""
    threads = grid * block
    source = noise("per thread", 4 * threads, np.uint32).reshape(threads, 4)
    origins = []

    def keep(match):
        register, before = match[1], body[: match.start()].split(";")
        origins.append(f"{register} after `{next(s for s in reversed(before[:-1]) if 'keep' not in s).strip()}`")
        store = f"st.global.b32 [%x7+{4 * threads * (len(origins) - 1)}]"
        return f"selp.b32 %r159, 1, 0, {register}; {store}, %r159;" if "%p" in register else f"{store}, {register};"

    def describe(index):
        row, thread = divmod(index, threads)
        return f"thread {thread} with {' '.join(f'{word:#010x}' for word in source[thread])}, {origins[row]}"

    start = f"""
        mad.wide.u32 %x0, %index, 16, %source; ld.global.v4.b32 {registers(0, 4)}, [%x0];
        mad.wide.u32 %x7, %index, 4, %target;
    """
    ptx = module(start + re.sub(r"keep (%\w+);", keep, body), declarations, shared, cluster=cluster)
    return Case(ptx, grid, block, source, np.zeros((len(origins), threads), np.uint32), describe)
