"""A matrix times a vector, whose backward makes both gradients in one sweep down the columns."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(a_ptr, v_ptr, out_ptr, v_stride, m, n, ROWS: tl.constexpr, COLS: tl.constexpr):
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    total = tl.zeros([ROWS, COLS], tl.float32)
    for start in range(0, n, COLS):
        cols = (start + tl.arange(0, COLS).to(tl.int64))[None, :]
        a = tl.load(a_ptr + rows[:, None] * n + cols, mask=(rows[:, None] < m) & (cols < n), other=0.0).to(tl.float32)
        total += a * tl.load(v_ptr + cols * v_stride, mask=cols < n, other=0.0).to(tl.float32)
    tl.store(out_ptr + rows, tl.sum(total, axis=1), mask=rows < m)


@triton.jit
def backward_kernel(
    a_ptr, v_ptr, dy_ptr, da_ptr, dv_ptr, v_stride, dy_stride, m, n, ROWS: tl.constexpr, COLS: tl.constexpr
):
    cols = tl.program_id(0).to(tl.int64) * COLS + tl.arange(0, COLS)
    v = tl.load(v_ptr + cols * v_stride, mask=cols < n).to(tl.float32)
    total = tl.zeros([ROWS, COLS], tl.float32)
    for start in range(0, m, ROWS):
        rows = (start + tl.arange(0, ROWS).to(tl.int64))[:, None]
        keep = (rows < m) & (cols[None, :] < n)
        dy = tl.load(dy_ptr + rows * dy_stride, mask=rows < m, other=0.0).to(tl.float32)
        total += dy * tl.load(a_ptr + rows * n + cols[None, :], mask=keep, other=0.0).to(tl.float32)
        tl.store(da_ptr + rows * n + cols[None, :], dy * v[None, :], mask=keep)
    tl.store(dv_ptr + cols, tl.sum(total, axis=0), mask=cols < n)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, v):
        m, n = a.shape
        out = a.new_empty(m)
        forward_kernel[(triton.cdiv(m, 8),)](a, v, out, v.stride(0), m, n, ROWS=8, COLS=64)
        ctx.save_for_backward(a, v)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        a, v = ctx.saved_tensors
        m, n = a.shape
        da, dv = torch.empty_like(a), v.new_empty(n)
        backward_kernel[(triton.cdiv(n, 32),)](a, v, dy, da, dv, v.stride(0), dy.stride(0), m, n, ROWS=16, COLS=32)
        return da, dv


class ModelNew(nn.Module):
    def forward(self, a, v):
        assert v.shape == a.shape[1:]
        return Op.apply(a.contiguous(), v)


class Model(nn.Module):
    def forward(self, a, v):
        return a @ v


M = 32
N = 128


def get_inputs():
    return [torch.rand(M, N), torch.rand(N)]
