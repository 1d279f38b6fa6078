"""wgmma. Shared memory is filled with seeded values throughout, so any descriptor is good and no layout is assumed."""

from functools import partial
from typing import NamedTuple

import numpy as np
from factors import MIXES, factor
from kernels import Case, copy_tile, module, registers

HALF_OF_TILE = 16384  # A lies in the first half, and B in the second.
SWIZZLES = {0: 0, 128: 1, 64: 2, 32: 3}


class Layout(NamedTuple):
    swizzle: int = 128
    transposed: bool = False
    start: int = 0
    base_offset: int = 0

    def descriptor(self):
        """Less the tile's address. The strides leave gaps, so that neither can stand in for the other."""
        atom = 8 * max(self.swizzle, 16)
        leading, stride = (3 * atom, atom) if self.transposed and self.swizzle else (atom, 3 * atom)
        if self.swizzle == 128 and not self.transposed:
            leading, stride = 16, 2 * atom
        fields = self.start >> 4, leading >> 4 << 16, stride >> 4 << 32, self.base_offset << 49
        return sum(fields) | SWIZZLES[self.swizzle] << 62


SWIZZLED = Layout()


def multiply(
    kind="f16", sum_kind="f32", n=16, a=SWIZZLED, b=SWIZZLED, mix="small", scales=(1, 1, 1), steps=1, groups=1
):
    """A comes from registers if `a` is None. `scales` are those of D, A and B. Each step moves 32 bytes along K."""
    threads, count = 128 * groups, n // (2 if sum_kind == "f32" else 4)
    words = partial(factor, mix, kind=kind, sum_kind=sum_kind)
    tile = [words(role, count=HALF_OF_TILE // 4) for role in "ab"]
    own = [words(role, count=threads * size).reshape(threads, size) for role, size in (("a", 4), ("c", count))]
    source = np.concatenate([*tile, np.concatenate(own, axis=1).ravel()])

    shape = f"m64n{n}k{8 if kind == 'tf32' else 16}.{sum_kind}.{kind}.{kind}"
    flags = [*scales[1:], *(int(layout.transposed) for layout in (a, b) if layout and kind != "tf32")]
    descriptors, products = "", ""
    for step in range(steps):
        left, right = f"%left{step}", f"%right{step}"
        descriptors += f".reg .b64 {left}, {right}; add.u64 {left}, %x2, {(a or b).descriptor() + 2 * step:#x};"
        descriptors += f"add.u64 {right}, %x2, {b.descriptor() + HALF_OF_TILE // 16 + 2 * step:#x};"
        products += f"wgmma.mma_async.sync.aligned.{shape} {registers(4, count)}, {left if a else registers(0, 4)}, "
        products += f"{right}, {'1' if step else '%p0'}, {', '.join(map(str, flags))};"
    body = f"""
        {copy_tile(2 * HALF_OF_TILE, threads, into_shared=True)}
        fence.proxy.async; bar.sync 0;
        mad.wide.u32 %x0, %thread, {4 * (4 + count)}, %source; mad.wide.u32 %x1, %thread, {4 * count}, %target;
        {"".join(f"ld.global.b32 %r{i}, [%x0+{2 * HALF_OF_TILE + 4 * i}];" for i in range(4 + count))}
        bfe.u32 %near, %tile, 4, 14; cvt.u64.u32 %x2, %near; {descriptors} setp.ne.u32 %p0, {scales[0]}, 0;
        wgmma.fence.sync.aligned; {products} wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
        {"".join(f"st.global.b32 [%x1+{4 * i}], %r{4 + i};" for i in range(count))}
    """
    target = np.zeros((threads, n // 2), np.uint32 if sum_kind == "f32" else np.uint16)

    def describe(index):
        thread, place = divmod(index, n // 2)
        row, column = thread // 32 * 16 + thread % 32 // 4 + place % 4 // 2 * 8, place // 4 * 8 + thread % 4 * 2
        start = own[1].view(target.dtype)[thread, place]
        return f"thread {thread}, d{place} (row {row}, column {column + place % 2}), which held {start:#x}"

    return Case(module(body, shared=2 * HALF_OF_TILE), 1, threads, source, target, describe)


CASES = {
    "n8": partial(multiply, n=8),
    "n256": partial(multiply, n=256, b=Layout(0)),
    "two_warpgroups": partial(multiply, a=None, groups=2),
    "scale_d_0": partial(multiply, scales=(0, 1, 1)),
    "scale_d_0/edges": partial(multiply, n=8, mix="edges", scales=(0, 1, 1)),
    "scale_d_0/zeros": partial(multiply, n=8, mix="zeros", scales=(0, 1, 1)),
    "negate_a": partial(multiply, scales=(1, -1, 1)),
    "negate_a/registers": partial(multiply, a=None, scales=(1, -1, 1)),
    "negate_b": partial(multiply, scales=(1, 1, -1)),
    "negate_both": partial(multiply, scales=(1, -1, -1)),
    "negate_a/tf32": partial(multiply, "tf32", scales=(1, -1, 1)),
    "four_steps/wide": partial(multiply, mix="wide", steps=4),
    "mixed_layouts": partial(multiply, a=Layout(64, transposed=True), b=Layout(32)),
}
for swizzle in SWIZZLES:
    along_k, along_mn = Layout(swizzle), Layout(swizzle, transposed=True)
    CASES |= {
        f"k_major/{swizzle}": partial(multiply, n=24, a=along_k, b=along_k),
        f"k_major/{swizzle}/tf32": partial(multiply, "tf32", a=along_k, b=along_k),
        f"mn_major/{swizzle}": partial(multiply, "bf16", n=80, a=along_mn, b=along_mn),
        f"mn_major/{swizzle}/registers": partial(multiply, a=None, b=along_mn),
    }
    if swizzle:
        shifted, rebased = Layout(swizzle, start=128), Layout(swizzle, start=128, base_offset=1)
        CASES |= {
            f"k_major/{swizzle}/all_steps": partial(multiply, a=along_k, b=along_k, steps=swizzle // 32),
            f"k_major/{swizzle}/start_within_pattern": partial(multiply, a=None, b=shifted),
            f"k_major/{swizzle}/base_offset": partial(multiply, a=None, b=rebased),
        }
for kind, sum_kind in (("f16", "f32"), ("bf16", "f32"), ("tf32", "f32"), ("f16", "f16")):
    for mix in ("small", *MIXES):
        CASES[f"{sum_kind}.{kind}/{mix}"] = partial(multiply, kind, sum_kind, n=8, a=None, mix=mix)
