"""GeGLU on the two halves of one projection."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(x_ptr, out_ptr, row_stride, col_stride, n, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    for start in range(0, n, BLOCK):
        cols = start + tl.arange(0, BLOCK).to(tl.int64)
        gate = tl.load(x_ptr + row * row_stride + cols * col_stride, mask=cols < n).to(tl.float32)
        up = tl.load(x_ptr + row * row_stride + (cols + n) * col_stride, mask=cols < n).to(tl.float32)
        tl.store(out_ptr + row * n + cols, 0.5 * gate * (1.0 + tl.erf(gate * 0.70710678)) * up, mask=cols < n)


@triton.jit
def backward_kernel(x_ptr, dy_ptr, dx_ptr, row_stride, col_stride, n, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    for start in range(0, n, BLOCK):
        cols = start + tl.arange(0, BLOCK).to(tl.int64)
        gate = tl.load(x_ptr + row * row_stride + cols * col_stride, mask=cols < n).to(tl.float32)
        up = tl.load(x_ptr + row * row_stride + (cols + n) * col_stride, mask=cols < n).to(tl.float32)
        dy = tl.load(dy_ptr + row * n + cols, mask=cols < n).to(tl.float32)
        cdf = 0.5 * (1.0 + tl.erf(gate * 0.70710678))
        pdf = 0.39894228 * tl.exp(-0.5 * gate * gate)
        tl.store(dx_ptr + row * 2 * n + cols, dy * up * (cdf + gate * pdf), mask=cols < n)
        tl.store(dx_ptr + row * 2 * n + n + cols, dy * (gate * cdf), mask=cols < n)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        rows, n = x.shape[0], x.shape[1] // 2
        out = x.new_empty(rows, n)
        forward_kernel[(rows,)](x, out, x.stride(0), x.stride(1), n, BLOCK=128)
        ctx.save_for_backward(x)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        (x,) = ctx.saved_tensors
        dx = x.new_empty(x.shape)
        backward_kernel[(len(x),)](x, dy.contiguous(), dx, x.stride(0), x.stride(1), dy.shape[1], BLOCK=128)
        return dx


class ModelNew(nn.Module):
    def forward(self, x):
        assert x.shape[1] % 2 == 0
        return Op.apply(x)


class Model(nn.Module):
    def forward(self, x):
        gate, up = x.chunk(2, dim=1)
        return F.gelu(gate) * up


tokens = 16
hidden = 128


def get_inputs():
    return [torch.randn(tokens, 2 * hidden)]
