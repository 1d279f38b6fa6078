"""A tiled matrix product, whose backward is two more of them on transposed views."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def matmul_kernel(
    a_ptr,
    b_ptr,
    c_ptr,
    m,
    n,
    k,
    a_row_stride,
    a_col_stride,
    b_row_stride,
    b_col_stride,
    TILE: tl.constexpr,
    DEPTH: tl.constexpr,
):
    across = tl.cdiv(n, TILE)
    tile = tl.program_id(0).to(tl.int64)
    rows = (tile // across * TILE + tl.arange(0, TILE))[:, None]
    cols = (tile % across * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros([TILE, TILE], tl.float32)
    for start in range(0, k, DEPTH):
        ks = start + tl.arange(0, DEPTH).to(tl.int64)
        a = tl.load(
            a_ptr + rows * a_row_stride + ks[None, :] * a_col_stride, mask=(rows < m) & (ks[None, :] < k), other=0.0
        )
        b = tl.load(
            b_ptr + ks[:, None] * b_row_stride + cols * b_col_stride, mask=(ks[:, None] < k) & (cols < n), other=0.0
        )
        total += tl.dot(a, b, input_precision="ieee")
    tl.store(c_ptr + rows * n + cols, total, mask=(rows < m) & (cols < n))


def matmul(a, b):
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)
    grid = (triton.cdiv(m, 32) * triton.cdiv(n, 32),)
    matmul_kernel[grid](a, b, c, m, n, k, a.stride(0), a.stride(1), b.stride(0), b.stride(1), TILE=32, DEPTH=16)
    return c


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        return matmul(a, b)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dc):
        a, b = ctx.saved_tensors
        da = matmul(dc, b.t()) if ctx.needs_input_grad[0] else None
        db = matmul(a.t(), dc) if ctx.needs_input_grad[1] else None
        return da, db


class ModelNew(nn.Module):
    def forward(self, a, b):
        assert a.shape[1] == b.shape[0]
        return Op.apply(a, b)


class Model(nn.Module):
    def forward(self, a, b):
        return a @ b


M = 64
K = 32
N = 96


def get_inputs():
    return [torch.rand(M, K), torch.rand(K, N)]
