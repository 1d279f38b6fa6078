"""Atomics: each operation on a cell of the thread's own, then many threads on few cells."""

from functools import partial

import numpy as np
from kernels import expand, per_thread
from scalar import forms
from values import width

REDUCTIONS = """
    add.{u32,s32,u64,f32,f64} add.noftz.{f16,bf16}{,x2} {min,max}.{s,u}{32,64} {inc,dec}.u32 {and,or,xor}.b{32,64}
"""


def on_own_cell(opcode, space, operation):
    bits = width(operation.split(".")[-1])
    cell, swaps = "[%x1]" if space == "global" else "[%near]", operation.startswith("cas")
    text = "mad.lo.u32 %near, %thread, 8, %tile;" * (space == "shared") + f"st.{space}.b{bits} {cell}, %a;"
    if opcode == "red":
        text += f"OP {cell}, %b; ld.{space}.b{bits} %d, {cell}"
    else:
        # The old value cancels out only if it is right.
        text += f".reg .b{bits} %old; OP %old, {cell}, %b{', %c' * swaps}; ld.{space}.b{bits} %d, {cell};"
        text += f"xor.b{bits} %old, %old, %a; xor.b{bits} %d, %d, %old"
    return forms(f"{opcode}.{space}.{operation}", "T T T" + " T" * swaps, text)


def contended(operation):
    """The operation commutes, so the order of the threads does not show."""
    body = f"""
        mad.lo.u32 %near, %thread, 4, %tile; st.shared.b32 [%near], %r0; bar.sync 0;
        and.b32 %r4, %r1, 31; mad.lo.u32 %r4, %r4, 4, %tile;
        atom.relaxed.cta.shared.{operation} %r5, [%r4], %r2; bar.sync 0;
        ld.shared.b32 %r5, [%near]; keep %r5;
    """
    return per_thread(body, block=128, shared=512)


def across_blocks():
    """Sums in words 0 to 15, a ticket counter in word 16, and from word 32 a bit for each ticket handed out."""
    body = """
        and.b32 %r4, %r1, 15; mad.wide.u32 %x1, %r4, 4, %target; red.relaxed.gpu.global.add.u32 [%x1], %r2;
        atom.acq_rel.gpu.global.add.u32 %r4, [%target+64], 1;
        shr.u32 %r5, %r4, 5; mad.wide.u32 %x1, %r5, 4, %target; and.b32 %r4, %r4, 31; shl.b32 %r4, 1, %r4;
        cvta.global.u64 %x1, %x1; atom.xor.b32 %r4, [%x1+128], %r4;
    """
    return per_thread(body, block=32, grid=4)._replace(target=np.zeros(36, np.uint32), describe="word {}".format)


def vector(operation, count):
    old, new = (", ".join(f"%r{first + i}" for i in range(count)) for first in (4, 0))
    words = ", ".join(f"%r{3 - i}" for i in range(4))
    body = f"""
        st.global.v4.b32 [%x0], {{{words}}}; atom.global.{operation} {{{old}}}, [%x0], {{{new}}};
        keep %r4; keep %r5; ld.global.v4.b32 {{{words}}}, [%x0]; keep %r0; keep %r1; keep %r2; keep %r3;
    """
    return per_thread(body)


CASES = {"across_blocks": across_blocks}
for space in ("global", "shared"):
    for operation in expand(f"{REDUCTIONS} exch.b{{32,64}} cas.b{{16,32,64}}"):
        CASES |= on_own_cell("atom", space, operation)
    for operation in expand("add.{u32,f32,noftz.f16x2} max.s32"):
        CASES |= on_own_cell("red", space, operation)
CASES |= {f"contended/{name}": partial(contended, name) for name in expand("add.u32 min.s32 max.u32 xor.b32")}
for count in (2, 4):
    for operation in expand(f"add.v{count}.f32 {{add,max}}.noftz.v{count}.{{f16x2,bf16x2}}"):
        CASES[f"atom.global.{operation}"] = partial(vector, operation, count)
