"""Dot products that Khattak and Mikaitis recorded on an H100 and a B200. recordings/published.txt has their notice.

Every row of A is one vector, and so is every column of B. CASES maps a name to a callable that raises AssertionError.
"""

from functools import partial

import families
import numpy as np
from kernels import module

from warpvet import sim

# A sample is eight words of A, eight of B, and C. Lane i of each four gets words i and i + 4.
LOAD = """
    mad.wide.u32 %x0, %block, 68, %source; ld.global.b32 %r4, [%x0+64];
    and.b32 %r9, %lane, 3; mad.wide.u32 %x1, %r9, 4, %x0;
    ld.global.b32 %r0, [%x1]; ld.global.b32 %r1, [%x1+16]; ld.global.b32 %r2, [%x1+32]; ld.global.b32 %r3, [%x1+48];
    mov.b32 %r5, %r4; mov.b32 %r6, %r4; mov.b32 %r7, %r4;
"""
KEEP = "mad.wide.u32 %x1, %block, 4, %target; @%first st.global.b32 [%x1], %r4;"
A, B = "{%r0, %r0, %r1, %r1}", "{%r2, %r3}"
SUMS = {"f32": "{%r4, %r5, %r6, %r7}", "f16": "{%r4, %r5}"}


def mma(kind, sum_kind):
    shape = "m16n8k" + {"tf32": "8", "f16": "16", "bf16": "16"}.get(kind, "32")
    sums = SUMS[sum_kind]
    return 32, f"mma.sync.aligned.{shape}.row.col.{sum_kind}.{kind}.{kind}.{sum_kind} {sums}, {A}, {B}, {sums};"


def wgmma(kind, sum_kind):
    return (
        128,
        f"""
        setp.eq.u32 %p0, %warp, 0; mad.lo.u32 %near, %lane, 4, %tile;
        @%p0 st.shared.b32 [%near], %r2; @%p0 st.shared.b32 [%near+128], %r3; fence.proxy.async; bar.sync 0;
        bfe.u32 %near, %tile, 4, 14; cvt.u64.u32 %x2, %near; add.u64 %x2, %x2, {8 << 16};
        wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n8k32.{sum_kind}.{kind}.{kind} {SUMS[sum_kind]}, {A}, %x2, 1, 1, 1;
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
    """,
    )


def simulate(instruction, kind, sum_kind, source):
    threads, product = instruction(kind, sum_kind)
    target = np.zeros(len(source), np.uint32)
    sim.Module(module(LOAD + product + KEEP, shared=256)).launch("test", len(source), threads, source, target)
    return target


def check(name):
    _, instruction, kinds = name.split("/")
    sum_kind, kind = kinds.split(".")
    rows = families.load("published")[name]
    got = simulate({"mma": mma, "wgmma": wgmma}[instruction], kind, sum_kind, rows[:, :-1].copy())
    wrong = np.flatnonzero(got != rows[:, -1])
    assert not wrong.size, f"{name}: samples {wrong[:8].tolist()} and {wrong[8:].size} more differ from the GPU's"


CASES = {f"published/{name}": partial(check, name) for name in families.load("published")}
