"""Softmax of attention scores, over a causal window of eight keys."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(x_ptr, out_ptr, n, WINDOW: tl.constexpr, BLOCK: tl.constexpr):
    line = tl.program_id(0).to(tl.int64)
    query = line % n
    keys = tl.arange(0, BLOCK)
    seen = (keys <= query) & (keys > query - WINDOW)
    x = tl.load(x_ptr + line * n + keys, mask=seen, other=float("-inf")).to(tl.float32)
    e = tl.exp(x - tl.max(x, axis=0))
    tl.store(out_ptr + line * n + keys, e / tl.sum(e, axis=0), mask=keys < n)


@triton.jit
def backward_kernel(y_ptr, dy_ptr, dx_ptr, n, WINDOW: tl.constexpr, BLOCK: tl.constexpr):
    line = tl.program_id(0).to(tl.int64)
    query = line % n
    keys = tl.arange(0, BLOCK)
    seen = (keys <= query) & (keys > query - WINDOW)
    y = tl.load(y_ptr + line * n + keys, mask=seen, other=0.0).to(tl.float32)
    dy = tl.load(dy_ptr + line * n + keys, mask=seen, other=0.0).to(tl.float32)
    tl.store(dx_ptr + line * n + keys, y * (dy - tl.sum(y * dy, axis=0)), mask=seen)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        heads, n, _ = x.shape
        out = torch.empty_like(x)
        forward_kernel[(heads * n,)](x, out, n, WINDOW=8, BLOCK=triton.next_power_of_2(n))
        ctx.save_for_backward(out)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        (y,) = ctx.saved_tensors
        heads, n, _ = y.shape
        dx = torch.zeros_like(y)
        backward_kernel[(heads * n,)](y, dy.contiguous(), dx, n, WINDOW=8, BLOCK=triton.next_power_of_2(n))
        return dx


class ModelNew(nn.Module):
    def forward(self, x):
        assert x.shape[1] == x.shape[2] <= 8192
        return Op.apply(x.contiguous())


class Model(nn.Module):
    def forward(self, x):
        seen = torch.ones(x.shape[1:], dtype=torch.bool, device=x.device).tril().triu(-7)
        return x.masked_fill(~seen, float("-inf")).softmax(dim=2)


heads = 2
length = 32


def get_inputs():
    return [torch.randn(heads, length, length)]
