"""Products of 8 bits and fewer, on bits in no particular layout: the hardware decides what meets what."""

from functools import partial

import numpy as np
from factors import factor
from kernels import Case, copy_tile, expand, module, registers
from scalar import forms
from values import noise
from wgmma_cases import SWIZZLED

TILE = 32768
MIXES = "close wide subnormal any".split()


def narrow_words(seed, kind, mix, count):
    """With the mix "any", fp8 has its NaNs and infinities, and integers their largest values."""
    bits = noise(f"{seed} {mix}", 4 * count, np.uint8)
    if kind[0] == "e" and mix != "any":
        kept, ones = {"close": (0x8F, 0x30), "wide": (0xBF, 0), "subnormal": (0x8F, 0)}[mix]
        bits = bits & kept | ones
    return bits.view(np.uint32)


def starts(sum_kind, mix, count):
    if sum_kind == "s32":
        # Near both ends of the range, where sums wrap or saturate.
        return noise("start", count, np.int16).astype(np.uint32) + np.uint32(2**31)
    return factor("wide" if mix == "wide" else "close", "c", "f16", sum_kind, count)


def case(product, kinds, mix, counts, threads, tile=()):
    """`product` finds its registers of A, B and C in turn from %r0, and leaves D in place of C."""
    sum_kind, *factors = kinds.split(".")[-3:]
    parts = [narrow_words(role, kind, mix, threads * n) for role, kind, n in zip("ab", factors, counts, strict=False)]
    parts.append(starts(sum_kind, mix, threads * counts[2]))
    own = np.concatenate([part.reshape(threads, n) for part, n in zip(parts, counts, strict=True)], axis=1)
    skipped, first = TILE if tile else 0, counts[0] + counts[1]
    body = f"""
        {copy_tile(TILE, threads, into_shared=True) + "fence.proxy.async; bar.sync 0;" if tile else ""}
        mad.wide.u32 %x0, %thread, {4 * sum(counts)}, %source; mad.wide.u32 %x1, %thread, {4 * counts[2]}, %target;
        {"".join(f"ld.global.b32 %r{i}, [%x0+{skipped + 4 * i}];" for i in range(sum(counts)))}
        {product}
        {"".join(f"st.global.b32 [%x1+{4 * i}], %r{first + i};" for i in range(counts[2]))}
    """

    def describe(index):
        return f"thread {index // counts[2]}, register {index % counts[2]} of D"

    source, target = np.concatenate([*tile, own.ravel()]), np.zeros((threads, counts[2]), np.uint32)
    return Case(module(body, shared=skipped), 1, threads, source, target, describe)


def mma(form, mix):
    shape, kinds = form.split(".", 1)
    sum_kind, left, _ = kinds.split(".")[-3:]
    rows, k = map(int, shape[1:].split("n8k"))
    b = k * (4 if left in ("s4", "u4") else 8) // 128
    a, c = b * rows // 8, rows // (8 if sum_kind == "f16" else 4)
    operands = f"{registers(a + b, c)}, {registers(0, a)}, {registers(a, b)}, {registers(a + b, c)}"
    return case(f"mma.sync.aligned.{shape}.row.col.{kinds}.{sum_kind} {operands};", kinds, mix, (a, b, c), 64)


def wgmma(kinds, mix, a_is_shared=False, scales="1, 1"):
    sum_kind, *factors = kinds.split(".")[-3:]
    c = 4 if sum_kind == "f16" else 8
    operands = f"{registers(4, c)}, {'%x3' if a_is_shared else registers(0, 4)}, %x4, 1"
    product = f"""
        bfe.u32 %near, %tile, 4, 14; cvt.u64.u32 %x2, %near; add.u64 %x3, %x2, {SWIZZLED.descriptor():#x};
        add.u64 %x4, %x3, {TILE // 32}; wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n16k32.{kinds} {operands}{"" if sum_kind == "s32" else ", " + scales};
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
    """
    tile = [narrow_words("tile " + role, kind, mix, TILE // 8) for role, kind in zip("ab", factors, strict=True)]
    return case(product, kinds, mix, (4, 0, c), 128, tile)


FP8 = "{f32,f16}.{e4m3.e4m3,e5m2.e5m2,e4m3.e5m2}"
INTEGERS = "{,satfinite.}s32.{s8.s8,u8.s8,u8.u8}"
CASES = {
    **{f"mma.{form}/{mix}": partial(mma, form, mix) for form in expand(f"m16n8k32.{FP8}") for mix in MIXES},
    **{f"mma.{form}": partial(mma, form, "wide") for form in expand(f"m16n8k16.{FP8}")},
    **{f"mma.{form}": partial(mma, form, "any") for form in expand(f"{{m8n8k16,m16n8k16,m16n8k32}}.{INTEGERS}")},
    **{f"mma.{form}": partial(mma, form, "any") for form in expand("{m8n8k32,m16n8k32,m16n8k64}.s32.{s4,u4}.s4")},
    **{f"wgmma.{kinds}/{mix}": partial(wgmma, kinds, mix) for kinds in expand(FP8) for mix in MIXES},
    **{f"wgmma.{kinds}": partial(wgmma, kinds, "any", a_is_shared=True) for kinds in expand(INTEGERS)},
    "wgmma/negate_a": partial(wgmma, "f32.e4m3.e4m3", "wide", a_is_shared=True, scales="-1, 1"),
    **forms("vabsdiff4.{u32.u32.u32,s32.s32.s32}{,.add}", "b32 b32 b32 b32"),
}
