"""wmma. Loads and stores show the fragments, and products take their registers as they lie."""

from functools import partial

import numpy as np
from factors import factor
from kernels import Case, copy_tile, module, registers
from values import noise

STRIDE, TILE = 48, 8192
SHAPES = {"m16n16k16": (16, 16), "m32n8k16": (32, 8), "m8n32k16": (8, 32), "m16n16k8": (16, 16)}


def words(shape, matrix, kind):
    if matrix in "cd":
        return 4 if kind == "f16" else 8
    side = SHAPES[shape]["ab".index(matrix)]
    return {"f16": 8, "bf16": side // 4, "tf32": 4}.get(kind, side // 8)


def describe(count, index):
    return f"lane {index // count}, register {index % count}"


def keep(first, count):
    stores = "".join(f"st.global.b32 [%x1+{4 * i}], %r{first + i};" for i in range(count))
    return f"mad.wide.u32 %x1, %lane, {4 * count}, %target; {stores}"


def take(count):
    loads = "".join(f"ld.global.b32 %r{i}, [%x0+{4 * i}];" for i in range(count))
    return f"mad.wide.u32 %x0, %lane, {4 * count}, %source; {loads}"


def load(shape, matrix, kind, layout, space):
    count = words(shape, matrix, kind)
    fill = copy_tile(TILE, 32, into_shared=True) + "bar.sync 0;" if space == "shared" else ""
    instruction = f"wmma.load.{matrix}.sync.aligned.{layout}.{shape}.{space}.{kind}"
    body = f"{fill} {instruction} {registers(0, count)}, [{'%tile' if fill else '%source'}], {STRIDE}; {keep(0, count)}"
    source, target = noise("wmma", TILE // 4, np.uint32), np.zeros((32, count), np.uint32)
    return Case(module(body, shared=TILE), 1, 32, source, target, partial(describe, count))


def store(shape, kind, layout):
    count = words(shape, "d", kind)
    instruction = f"wmma.store.d.sync.aligned.{layout}.{shape}.global.{kind}"
    body = f"{take(count)} {instruction} [%target], {registers(0, count)}, {STRIDE};"
    source, target = noise("wmma", 32 * count, np.uint32), np.zeros(TILE // 4, np.uint32)
    return Case(module(body), 1, 32, source, target, lambda index: f"word {index}")


def multiply(shape, kind, result, start):
    def part(role, count):
        if kind == "s8":
            return noise(role, 32 * count, np.uint32).reshape(32, count)
        bits = factor("wide", role, kind, start, 32 * count).reshape(32, count)
        # An f16 fragment holds copies of its elements.
        distinct = words(shape, role, "bf16") if kind == "f16" and role != "c" else count
        return np.tile(bits[:, :distinct], count // distinct)

    a, b, c, d = (words(shape, *pair) for pair in (("a", kind), ("b", kind), ("c", start), ("d", result)))
    source = np.concatenate([part("a", a), part("b", b), part("c", c)], axis=1)
    types = f"{result}.{start}" if kind == "f16" else f"{result}.{kind}.{kind}.{start}"
    operands = f"{registers(32, d)}, {registers(0, a)}, {registers(a, b)}, {registers(a + b, c)}"
    body = f"{take(a + b + c)} wmma.mma.sync.aligned.row.col.{shape}.{types} {operands}; {keep(32, d)}"
    return Case(module(body), 1, 32, source, np.zeros((32, d), np.uint32), partial(describe, d))


CASES = {}
for shape in SHAPES:
    sums = {"tf32": "f32"} if shape.endswith("k8") else {"f16": "f16", "bf16": "f32", "s8": "s32"}
    for kind, sum_kind in sums.items():
        for layout, space in (("row", "global"), ("col", "shared")):
            for matrix, own in (("a", kind), ("b", kind), ("c", sum_kind)):
                CASES[f"load.{matrix}.{layout}.{shape}.{own}"] = partial(load, shape, matrix, own, layout, space)
            CASES[f"store.{layout}.{shape}.{sum_kind}"] = partial(store, shape, sum_kind, layout)
        CASES[f"mma.{shape}.{sum_kind}.{kind}"] = partial(multiply, shape, kind, sum_kind, sum_kind)
for result, start in (("f32", "f32"), ("f16", "f32"), ("f32", "f16")):
    CASES[f"mma.m16n16k16.{result}.f16.{start}"] = partial(multiply, "m16n16k16", "f16", result, start)
