"""Leaky ReLU in tiles, through the strides of its input and of its incoming gradient."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn


@triton.jit
def gate_kernel(
    x_ptr,
    v_ptr,
    out_ptr,
    x_row_stride,
    x_col_stride,
    v_row_stride,
    v_col_stride,
    m,
    n,
    slope,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
):
    across = tl.cdiv(n, COLS)
    tile = tl.program_id(0).to(tl.int64)
    rows = (tile // across * ROWS + tl.arange(0, ROWS))[:, None]
    cols = (tile % across * COLS + tl.arange(0, COLS))[None, :]
    keep = (rows < m) & (cols < n)
    x = tl.load(x_ptr + rows * x_row_stride + cols * x_col_stride, mask=keep)
    v = tl.load(v_ptr + rows * v_row_stride + cols * v_col_stride, mask=keep).to(tl.float32)
    tl.store(out_ptr + rows * n + cols, tl.where(x > 0.0, v, v * slope), mask=keep)


def gate(x, v, slope):
    m, n = x.shape
    out = x.new_empty(m, n)
    grid = (triton.cdiv(m, 8) * triton.cdiv(n, 64),)
    gate_kernel[grid](x, v, out, x.stride(0), x.stride(1), v.stride(0), v.stride(1), m, n, slope, ROWS=8, COLS=64)
    return out


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, slope):
        ctx.save_for_backward(x)
        ctx.slope = slope
        return gate(x, x, slope)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        return gate(ctx.saved_tensors[0], dy, ctx.slope), None


class ModelNew(nn.Module):
    def __init__(self, slope):
        super().__init__()
        self.slope = slope

    def forward(self, x):
        return Op.apply(x, self.slope)


class Model(nn.Module):
    def __init__(self, slope):
        super().__init__()
        self.slope = slope

    def forward(self, x):
        return F.leaky_relu(x, self.slope)


batch = 16
features = 128
slope = 0.01


def get_inputs():
    return [torch.rand(batch, features)]


def get_init_inputs():
    return [slope]
