"""mma.sync, on fragments that are loaded as they lie."""

from functools import partial

import numpy as np
from factors import MIXES, factor
from kernels import Case, module, registers

TILES = 4


def multiply(k, kind, sum_kind, mix):
    words_of_b = k // (4 if kind == "tf32" else 8)
    counts = {"a": 2 * words_of_b, "b": words_of_b, "c": 4 if sum_kind == "f32" else 2}
    threads = 32 * TILES
    parts = {role: factor(mix, role, kind, sum_kind, threads * n).reshape(threads, n) for role, n in counts.items()}
    source = np.concatenate(list(parts.values()), axis=1)
    a, b, c = registers(0, counts["a"]), registers(counts["a"], words_of_b), registers(3 * words_of_b, counts["c"])
    body = f"""
        mad.wide.u32 %x0, %index, {4 * source.shape[1]}, %source; mad.wide.u32 %x1, %index, {4 * counts["c"]}, %target;
        {"".join(f"ld.global.b32 %r{i}, [%x0+{4 * i}];" for i in range(source.shape[1]))}
        mma.sync.aligned.m16n8k{k}.row.col.{sum_kind}.{kind}.{kind}.{sum_kind} {c}, {a}, {b}, {c};
        st.global.v{counts["c"]}.b32 [%x1], {c};
    """
    element = np.uint32 if sum_kind == "f32" else np.uint16

    def terms(index):
        """The row of A, the column of B and the element of C that meet in an element of the target."""
        thread, place = divmod(index, 4)
        first_of_row = thread // 4 * 4
        first_of_column = thread // 32 * 32 + 4 * (thread % 4 * 2 + place % 2)
        row = parts["a"][first_of_row : first_of_row + 4, place // 2 :: 2]
        column = parts["b"][first_of_column : first_of_column + 4]
        row, column = (words.T.ravel().view(np.uint32 if kind == "tf32" else np.uint16) for words in (row, column))
        return row, column, parts["c"].view(element)[thread, place]

    def describe(index):
        row, column, start = terms(index)
        products = " + ".join(f"{left:x}*{right:x}" for left, right in zip(row, column, strict=True))
        return f"thread {index // 4}, d{index % 4} = {start:x} + {products}"

    return Case(module(body), TILES // 2, 64, source, np.zeros((threads, 4), element), describe)


FORMS = [(k, *kinds) for k in (8, 16) for kinds in (("f16", "f32"), ("bf16", "f32"), ("f16", "f16"))]
FORMS += [(4, "tf32", "f32"), (8, "tf32", "f32")]
CASES = {
    f"m16n8k{k}.{sum_kind}.{kind}/{mix}": partial(multiply, k, kind, sum_kind, mix)
    for k, kind, sum_kind in FORMS
    for mix in ("small", *MIXES)
}
