"""Softmax with a temperature, one row to a program."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(x_ptr, out_ptr, row_stride, col_stride, n, temperature, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK).to(tl.int64)
    x = tl.load(x_ptr + row * row_stride + cols * col_stride, mask=cols < n).to(tl.float32)
    x = tl.where(cols < n, x / temperature, float("-inf"))
    e = tl.exp(x - tl.max(x, axis=0))
    tl.store(out_ptr + row * n + cols, e / tl.sum(e, axis=0), mask=cols < n)


@triton.jit
def backward_kernel(y_ptr, dy_ptr, dx_ptr, row_stride, col_stride, n, temperature, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK).to(tl.int64)
    y = tl.load(y_ptr + row * n + cols, mask=cols < n, other=0.0).to(tl.float32)
    dy = tl.load(dy_ptr + row * row_stride + cols * col_stride, mask=cols < n, other=0.0).to(tl.float32)
    tl.store(dx_ptr + row * n + cols, y * (dy - tl.sum(y * dy, axis=0)) / temperature, mask=cols < n)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, temperature):
        m, n = x.shape
        out = x.new_empty(m, n)
        forward_kernel[(m,)](x, out, x.stride(0), x.stride(1), n, temperature, BLOCK=triton.next_power_of_2(n))
        ctx.save_for_backward(out)
        ctx.temperature = temperature
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        (y,) = ctx.saved_tensors
        m, n = y.shape
        dx = torch.empty_like(y)
        backward_kernel[(m,)](
            y, dy, dx, dy.stride(0), dy.stride(1), n, ctx.temperature, BLOCK=triton.next_power_of_2(n)
        )
        return dx, None


class ModelNew(nn.Module):
    def __init__(self, temperature):
        super().__init__()
        self.temperature = temperature

    def forward(self, x):
        assert x.shape[1] <= 8192
        return Op.apply(x, self.temperature)


class Model(nn.Module):
    def __init__(self, temperature):
        super().__init__()
        self.temperature = temperature

    def forward(self, x):
        return (x / self.temperature).softmax(dim=1)


batch = 16
classes = 256
temperature = 1.0


def get_inputs():
    return [torch.rand(batch, classes)]


def get_init_inputs():
    return [temperature]
