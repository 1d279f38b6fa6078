"""GEMM and attention in Triton, whose compiler chooses every layout and descriptor."""

import triton
import triton.language as tl


@triton.jit
def gemm_by_pointers(
    a, b, d, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, A_MN: tl.constexpr, B_MN: tl.constexpr
):
    """A is stored as m x k and B as n x k, or the other way round when MN-major. Edges are masked."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), d.dtype.element_ty)
    for start in range(0, k, BK):
        across = start + tl.arange(0, BK)[None, :]
        down = start + tl.arange(0, BK)[:, None]
        left = tl.load(a + (across * m + rows if A_MN else rows * k + across), (rows < m) & (across < k), 0.0)
        right = tl.load(b + (down * n + columns if B_MN else columns * k + down), (columns < n) & (down < k), 0.0)
        total = tl.dot(left, right, total, out_dtype=total.dtype)
    tl.store(d + rows * n + columns, total, (rows < m) & (columns < n))


@triton.jit
def gemm_by_descriptors(
    a,
    b,
    d,
    k,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    A_MN: tl.constexpr,
    B_MN: tl.constexpr,
    SPECIALISE: tl.constexpr,
):
    row = tl.program_id(0) * BM
    column = tl.program_id(1) * BN
    total = tl.zeros((BM, BN), tl.float32)
    for step in tl.range(tl.cdiv(k, BK), warp_specialize=SPECIALISE):
        if A_MN:
            left = a.load([step * BK, row]).T
        else:
            left = a.load([row, step * BK])
        if B_MN:
            right = b.load([step * BK, column])
        else:
            right = b.load([column, step * BK]).T
        total = tl.dot(left, right, total)
    d.store([row, column], total.to(d.dtype))


@triton.jit
def gemm_by_own_descriptors(a, b, d, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """The kernel writes its tensor maps itself. A and B are K-major."""
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [BM, BK])
    right = tl.make_tensor_descriptor(b, [n, k], [k, 1], [BN, BK])
    result = tl.make_tensor_descriptor(d, [m, n], [n, 1], [BM, BN])
    gemm_by_descriptors(left, right, result, k, BM, BN, BK, False, False, False)


@triton.jit
def _scales(scales, step, ROWS: tl.constexpr, COUNT: tl.constexpr, TILED: tl.constexpr):
    """COUNT scales for each row. Tiled ones lie in blocks of 32 x 4 x 4, which tcgen05.cp takes as they are."""
    start = scales + step * ROWS * COUNT
    if TILED:
        tiles = tl.load(start + tl.arange(0, ROWS // 128)[:, None] * 128 * COUNT + tl.arange(0, 128 * COUNT)[None, :])
        found = tiles.reshape(ROWS // 128, COUNT // 4, 32, 4, 4).trans(0, 3, 2, 1, 4).reshape(ROWS, COUNT)
    else:
        found = tl.load(start + tl.arange(0, ROWS)[:, None] * COUNT + tl.arange(0, COUNT)[None, :])
    return found


@triton.jit
def scaled_gemm(
    a,
    b,
    a_scales,
    b_scales,
    d,
    steps,
    M: tl.constexpr,
    N: tl.constexpr,
    BK: tl.constexpr,
    A: tl.constexpr,
    B: tl.constexpr,
    COUNT: tl.constexpr,
    TILED: tl.constexpr,
    TMA: tl.constexpr,
):
    """One tile. A and B are K-major, and each step's part of them and of their scales lies together."""
    A_BYTES: tl.constexpr = BK // 2 if A == "e2m1" else BK
    B_BYTES: tl.constexpr = BK // 2 if B == "e2m1" else BK
    rows, columns = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]
    total = tl.zeros((M, N), tl.float32)
    for step in range(steps):
        if TMA:
            left, right = a.load([step * M, 0]), b.load([step * N, 0]).T
        else:
            left = tl.load(a + (step * M + rows) * A_BYTES + tl.arange(0, A_BYTES)[None, :])
            right = tl.load(b + (step * N + columns) * B_BYTES + tl.arange(0, B_BYTES)[:, None])
        of_left, of_right = _scales(a_scales, step, M, COUNT, TILED), _scales(b_scales, step, N, COUNT, TILED)
        total = tl.dot_scaled(left, of_left, A, right, of_right, B, total)
    tl.store(d + rows * N + columns, total)


@triton.jit
def _attend(queries, keys, values, scale, peak, mass, total):
    scores = tl.dot(queries, keys.T) * scale
    new_peak = tl.maximum(peak, tl.max(scores, 1))
    weights = tl.exp(scores - new_peak[:, None])
    decay = tl.exp(peak - new_peak)
    total = tl.dot(weights.to(values.dtype), values, total * decay[:, None])
    return new_peak, mass * decay + tl.sum(weights, 1), total


@triton.jit
def attention(q, k, v, out, length, scale, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr, TMA: tl.constexpr):
    """One head. With TMA, q, k and v are descriptors."""
    first = tl.program_id(0) * BM
    features = tl.arange(0, D)[None, :]
    mine = (first + tl.arange(0, BM)[:, None]) * D + features
    if TMA:
        queries = q.load([first, 0])
    else:
        queries = tl.load(q + mine)
    peak = tl.full((BM,), float("-inf"), tl.float32)
    mass = tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, D), tl.float32)
    for start in range(0, length, BN):
        if TMA:
            keys = k.load([start, 0])
            values = v.load([start, 0])
        else:
            theirs = (start + tl.arange(0, BN)[:, None]) * D + features
            keys = tl.load(k + theirs)
            values = tl.load(v + theirs)
        peak, mass, total = _attend(queries, keys, values, scale, peak, mass, total)
    tl.store(out + mine, total / mass[:, None])
