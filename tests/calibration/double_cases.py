"""mma.sync in f64, on fragments that are loaded as they lie."""

from functools import partial

import numpy as np
from kernels import Case, module
from values import floats


def multiply(rows, k):
    a, b, c = rows * k // 32, k // 4, rows // 4
    names = [f"%d{i}" for i in range(a + b + c)]
    left, right, sums = ("{" + ", ".join(part) + "}" for part in (names[:a], names[a:-c], names[-c:]))
    body = f"""
        .reg .f64 %d<16>; mad.wide.u32 %x0, %lane, {8 * len(names)}, %source; mad.wide.u32 %x1, %lane, {8 * c}, %target;
        {"".join(f"ld.global.f64 {name}, [%x0+{8 * i}];" for i, name in enumerate(names))}
        mma.sync.aligned.m{rows}n8k{k}.row.col.f64.f64.f64.f64 {sums}, {left}, {right}, {sums};
        {"".join(f"st.global.f64 [%x1+{8 * i}], {name};" for i, name in enumerate(names[-c:]))}
    """
    source, target = floats("doubles", "f64", 32 * len(names), -3, 3), np.zeros((32, c), np.uint64)
    return Case(module(body), 1, 32, source, target, lambda index: f"lane {index // c}, d{index % c}")


CASES = {f"m{rows}n8k{k}": partial(multiply, rows, k) for rows, k in ((8, 4), (16, 4), (16, 8), (16, 16))}
