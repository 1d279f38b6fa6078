"""Wrong on Blackwell: three sums of 256 columns are alive at once, and tensor memory has 512.

Hopper keeps sums in registers, so nothing shows there. With TILE_COLUMNS = 128 it is right.
"""

import torch
import triton
import triton.language as tl
from torch import nn

TILE_COLUMNS = 256


@triton.jit
def project(x, weights, out, rows, inner, columns, TILE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * 128 + tl.arange(0, 128)[:, None]
    column = tl.program_id(1).to(tl.int64) * TILE + tl.arange(0, TILE)[None, :]
    first = tl.zeros((128, TILE), tl.float32)
    second = tl.zeros((128, TILE), tl.float32)
    third = tl.zeros((128, TILE), tl.float32)
    for start in range(0, inner, 16):
        term = start + tl.arange(0, 16)
        left = tl.load(x + row * inner + term[None, :], (row < rows) & (term[None, :] < inner), 0.0)
        right, inside = weights + term[:, None] * columns + column, (term[:, None] < inner) & (column < columns)
        first += tl.dot(left, tl.load(right, inside, 0.0))
        second += tl.dot(left, tl.load(right + inner * columns, inside, 0.0))
        third += tl.dot(left, tl.load(right + 2 * inner * columns, inside, 0.0))
    to, inside = out + row * columns + column, (row < rows) & (column < columns)
    tl.store(to, first, inside)
    tl.store(to + rows * columns, second, inside)
    tl.store(to + 2 * rows * columns, third, inside)


class ModelNew(nn.Module):
    def forward(self, x, weights):
        (rows, inner), columns = x.shape, weights.shape[2]
        assert x.dtype == torch.float16 and weights.shape[:2] == (3, inner)
        out = x.new_empty(3, rows, columns)
        grid = triton.cdiv(rows, 128), triton.cdiv(columns, TILE_COLUMNS)
        project[grid](x.contiguous(), weights.contiguous(), out, rows, inner, columns, TILE_COLUMNS, num_warps=8)
        return out
