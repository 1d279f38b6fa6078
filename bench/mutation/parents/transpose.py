"""A tiled transpose, which is its own backward."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def transpose_kernel(x_ptr, out_ptr, row_stride, col_stride, m, n, TILE: tl.constexpr):
    across = tl.cdiv(n, TILE)
    tile = tl.program_id(0).to(tl.int64)
    rows = tile // across * TILE + tl.arange(0, TILE)
    cols = tile % across * TILE + tl.arange(0, TILE)
    x = tl.load(
        x_ptr + rows[:, None] * row_stride + cols[None, :] * col_stride, mask=(rows[:, None] < m) & (cols[None, :] < n)
    )
    tl.store(
        out_ptr + cols[:, None] * m + rows[None, :], tl.trans(x) * 0.125, mask=(cols[:, None] < n) & (rows[None, :] < m)
    )


def transpose(x):
    m, n = x.shape
    out = x.new_empty(n, m)
    transpose_kernel[(triton.cdiv(m, 32) * triton.cdiv(n, 32),)](x, out, x.stride(0), x.stride(1), m, n, TILE=32)
    return out


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return transpose(x)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        return transpose(dy)


class ModelNew(nn.Module):
    def forward(self, x):
        return Op.apply(x)


class Model(nn.Module):
    def forward(self, x):
        return x.t().contiguous() * 0.125


rows = 64
cols = 64


def get_inputs():
    return [torch.rand(rows, cols)]
