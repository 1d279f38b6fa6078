"""Ordinary Triton kernels for the simulator's benchmark."""
# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import triton
import triton.language as tl


@triton.jit
def add(x, y, out, size, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < size) + tl.load(y + at, at < size), at < size)


@triton.jit
def softmax(x, out, width, BLOCK: tl.constexpr):
    inside = tl.arange(0, BLOCK) < width
    at = tl.program_id(0) * width + tl.arange(0, BLOCK)
    row = tl.load(x + at, inside, float("-inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(out + at, weights / tl.sum(weights), inside)


@triton.jit
def norm_gelu(x, out, width, BLOCK: tl.constexpr):
    inside = tl.arange(0, BLOCK) < width
    at = tl.program_id(0) * width + tl.arange(0, BLOCK)
    row = tl.load(x + at, inside, 0.0)
    centred = tl.where(inside, row - tl.sum(row) / width, 0.0)
    normal = centred * tl.rsqrt(tl.sum(centred * centred) / width + 1e-5)
    tl.store(out + at, 0.5 * normal * (1 + tl.erf(normal * 0.7071067811865476)), inside)


@triton.jit
def matmul(a, b, out, size, laps, TILE: tl.constexpr, STEP: tl.constexpr, PRECISION: tl.constexpr):
    """It goes along K `laps` times, which makes it run longer on the same data."""
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for step in range(laps * size // STEP):
        along = step % (size // STEP) * STEP + tl.arange(0, STEP)
        left, right = tl.load(a + rows * size + along[None, :]), tl.load(b + along[:, None] * size + columns)
        total = tl.dot(left, right, total, input_precision=PRECISION)
    tl.store(out + rows * size + columns, total)
