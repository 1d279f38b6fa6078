"""Bulk copies. Ordinary accesses handle the shared side, so a wrong swizzle cannot cancel out."""

from functools import partial
from math import prod

import numpy as np
from kernels import Case, Tiled, copy_tile, module, wait_for_phase
from operands import operands
from values import width

TILE, THREADS = 4096, 32
FENCE = "fence.proxy.async; bar.sync 0;"


def counting(kind, *shape):
    """Each element is its own index plus 1, so a misplaced one says where it came from."""
    return np.arange(1, prod(shape) + 1).astype(f"u{width(kind) // 8}").reshape(shape)


def place(shape, index):
    return f"element {tuple(map(int, np.unravel_index(index, shape)))}"


def coordinates(corner):
    """Innermost first, as PTX takes them."""
    moves = "".join(f"mov.s32 %r{i}, {value};" for i, value in enumerate(reversed(corner)))
    return moves, "{" + ", ".join(f"%r{i}" for i in range(len(corner))) + "}"


def loading(copy, size):
    marks = "".join(f"st.shared.v4.b32 [%near+{at}], {{-1, -1, -1, -1}};" for at in range(0, TILE, 16 * THREADS))
    return f"""
        mad.lo.u32 %near, %thread, 16, %tile; {marks}
        @%first mbarrier.init.shared.b64 [%barrier], 1; {FENCE}
        @%first mbarrier.arrive.expect_tx.shared.b64 _, [%barrier], {size};
        @%first {copy};
        {wait_for_phase("loaded", 0)} {copy_tile(TILE, THREADS, into_shared=False)}
    """


def storing(copy):
    return f"""
        {copy_tile(TILE, THREADS, into_shared=True)} {FENCE}
        @%first {copy};
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
    """


def load(kind, shape, box, corner, offset=0, **options):
    source, target = Tiled(counting(kind, *shape), kind, box, **options), counting(kind, 8 * TILE // width(kind))
    moves, vector = coordinates(corner)
    copy = f"cp.async.bulk.tensor.{len(box)}d.shared::cluster.global.mbarrier::complete_tx::bytes"
    body = moves + loading(f"{copy} [%tile+{offset}], [%source, {vector}], [%barrier]", prod(box) * width(kind) // 8)

    def describe(index):
        return f"byte {index * target.itemsize} of shared memory, box {box} at {corner} of {shape}"

    return Case(module(body, shared=TILE, tiled="source"), 1, THREADS, source, target, describe)


def store(kind, shape, box, corner, **options):
    source = counting(kind, 8 * TILE // width(kind))
    target = Tiled(np.zeros(shape, source.dtype), kind, box, **options)
    moves, vector = coordinates(corner)
    body = moves + storing(
        f"cp.async.bulk.tensor.{len(box)}d.global.shared::cta.bulk_group [%target, {vector}], [%tile]"
    )
    return Case(module(body, shared=TILE, tiled="target"), 1, THREADS, source, target, partial(place, shape))


def reduce(operation, kind):
    old, new = operands((kind, kind))[:, :224].astype(f"u{width(kind) // 8}")
    target = Tiled(old.reshape(14, 16), kind, (14, 16))
    moves, vector = coordinates((0, 0))
    copy = f"cp.reduce.async.bulk.tensor.2d.global.shared::cta.{operation}.bulk_group [%target, {vector}], [%tile]"
    ptx = module(moves + storing(copy), shared=TILE, tiled="target")
    source = np.resize(new, TILE // new.itemsize)
    return Case(ptx, 1, THREADS, source, target, lambda index: f"{old[index]:#x} with {new[index]:#x}")


def untiled(body):
    source = counting("u32", TILE // 4)
    return Case(module(body, shared=TILE), 1, THREADS, source, source * 0x10000, "word {}".format)


BULK_LOAD = (
    "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%tile+32], [%source+16], 208, [%barrier]"
)
BULK_STORE = "global.shared::cta.bulk_group{} [%target+48], [%tile+16], 208"
CASES = {
    "bulk/load": partial(untiled, loading(BULK_LOAD, 208)),
    "bulk/store": partial(untiled, storing(f"cp.async.bulk.{BULK_STORE.format('')}")),
    "bulk/reduce": partial(untiled, storing(f"cp.reduce.async.bulk.{BULK_STORE.format('.add.u32')}")),
    "load/wholly_outside": partial(load, "f16", (8, 32), (8, 16), (40, 64)),
    "load/padded_rows": partial(load, "f16", (8, 32), (8, 32), (0, 0), padding=5),
    "store/padded_rows": partial(store, "f16", (8, 32), (8, 32), (0, 0), padding=8),
    "store/padded_rows/within_16_bytes": partial(store, "f16", (8, 32), (8, 32), (0, 0), padding=5),
}
for swizzle in (0, 32, 64, 128):
    row = (swizzle or 48) // 2
    for name, copy in (("load", load), ("store", store)):
        CASES[f"{name}/{swizzle}"] = partial(copy, "f16", (24, 96), (18, row), (3, 8), swizzle=swizzle)
        CASES[f"{name}/{swizzle}/f32"] = partial(copy, "f32", (20, 40), (16, row // 2), (1, 4), swizzle=swizzle)
        CASES[f"{name}/{swizzle}/past_the_end"] = partial(copy, "f16", (12, 72), (16, row), (5, 64), swizzle=swizzle)
    CASES[f"load/{swizzle}/before_the_start"] = partial(load, "f16", (12, 72), (16, row), (-3, -8), swizzle=swizzle)
    CASES[f"load/{swizzle}/within_pattern"] = partial(load, "f16", (16, 64), (16, row), (0, 0), 384, swizzle=swizzle)
for swizzle in (64, 128):
    CASES[f"load/{swizzle}/narrow_box"] = partial(load, "f16", (16, 64), (16, 16), (0, 0), swizzle=swizzle)
for kind in ("f16", "bf16", "f32", "f64"):
    CASES[f"load/nan_fill/{kind}"] = partial(load, kind, (6, 16), (8, 16), (-1, 8), nan_fill=True)
for rank in (1, 3, 4, 5):
    shape, box, corner = (3, 2, 4, 5, 48)[-rank:], (2, 2, 3, 4, 32)[-rank:], (1, 0, 2, 1, 32)[-rank:]
    CASES[f"load/rank_{rank}"] = partial(load, "u8", shape, box, corner, swizzle=32 * (rank == 3))
    CASES[f"store/rank_{rank}"] = partial(store, "u8", shape, box, corner, swizzle=32 * (rank == 3))
for operation, kinds in {"add": "f16 bf16 f32 s32", "min": "f16 s32", "max": "bf16 s32", "xor": "s32"}.items():
    CASES |= {f"reduce/{operation}.{kind}": partial(reduce, operation, kind) for kind in kinds.split()}
