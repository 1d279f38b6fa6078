"""A running sum in chunks with a carry, whose backward runs the other way."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    base = tl.program_id(0).to(tl.int64) * n
    carry = tl.zeros([1], tl.float32)
    for start in range(0, n, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + base + cols, mask=cols < n, other=0.0).to(tl.float32)
        tl.store(out_ptr + base + cols, tl.cumsum(x, axis=0) + carry, mask=cols < n)
        carry += tl.sum(x, axis=0)


@triton.jit
def backward_kernel(dy_ptr, dx_ptr, n, BLOCK: tl.constexpr):
    base = tl.program_id(0).to(tl.int64) * n
    carry = tl.zeros([1], tl.float32)
    for start in range(0, n, BLOCK):
        cols = n - 1 - start - tl.arange(0, BLOCK)
        dy = tl.load(dy_ptr + base + cols, mask=cols >= 0, other=0.0).to(tl.float32)
        tl.store(dx_ptr + base + cols, tl.cumsum(dy, axis=0) + carry, mask=cols >= 0)
        carry += tl.sum(dy, axis=0)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        out = torch.empty_like(x)
        forward_kernel[(len(x),)](x, out, x.shape[1], BLOCK=128)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        dy = dy.contiguous()
        dx = torch.empty_like(dy)
        backward_kernel[(len(dy),)](dy, dx, dy.shape[1], BLOCK=128)
        return dx


class ModelNew(nn.Module):
    def forward(self, x):
        return Op.apply(x.contiguous())


class Model(nn.Module):
    def forward(self, x):
        return x.cumsum(dim=1)


batch = 8
length = 256


def get_inputs():
    return [torch.rand(batch, length)]
