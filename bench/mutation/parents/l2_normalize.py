"""Rows scaled to unit length."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(x_ptr, out_ptr, row_stride, col_stride, n, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK).to(tl.int64)
    x = tl.load(x_ptr + row * row_stride + cols * col_stride, mask=cols < n, other=0.0).to(tl.float32)
    norm = tl.maximum(tl.sqrt(tl.sum(x * x, axis=0)), 1e-4, propagate_nan=tl.PropagateNan.ALL)
    tl.store(out_ptr + row * n + cols, x / norm, mask=cols < n)


@triton.jit
def backward_kernel(x_ptr, dy_ptr, dx_ptr, row_stride, col_stride, n, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK).to(tl.int64)
    x = tl.load(x_ptr + row * row_stride + cols * col_stride, mask=cols < n, other=0.0).to(tl.float32)
    dy = tl.load(dy_ptr + row * n + cols, mask=cols < n, other=0.0).to(tl.float32)
    norm = tl.sqrt(tl.sum(x * x, axis=0))
    unit = x / norm
    dx = tl.where(norm < 1e-4, dy / 1e-4, (dy - unit * tl.sum(dy * unit, axis=0)) / norm)
    tl.store(dx_ptr + row * n + cols, dx, mask=cols < n)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        m, n = x.shape
        out = x.new_empty(m, n)
        forward_kernel[(m,)](x, out, x.stride(0), x.stride(1), n, BLOCK=triton.next_power_of_2(n))
        ctx.save_for_backward(x)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        (x,) = ctx.saved_tensors
        m, n = x.shape
        dx = x.new_empty(m, n)
        backward_kernel[(m,)](x, dy.contiguous(), dx, x.stride(0), x.stride(1), n, BLOCK=triton.next_power_of_2(n))
        return dx


class ModelNew(nn.Module):
    def forward(self, x):
        assert x.shape[1] <= 8192
        return Op.apply(x)


class Model(nn.Module):
    def forward(self, x):
        return F.normalize(x, dim=1, eps=1e-4)


batch = 16
features = 128


def get_inputs():
    return [torch.rand(batch, features)]
