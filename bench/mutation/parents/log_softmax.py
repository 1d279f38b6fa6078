"""Log-softmax, in loops over rows of any length."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    base = tl.program_id(0).to(tl.int64) * n
    tops = tl.full([BLOCK], float("-inf"), tl.float32)
    for start in range(0, n, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        tops = tl.maximum(tops, tl.load(x_ptr + base + cols, mask=cols < n, other=float("-inf")).to(tl.float32))
    top = tl.max(tops, axis=0)
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        total += tl.exp(tl.load(x_ptr + base + cols, mask=cols < n, other=float("-inf")).to(tl.float32) - top)
    shift = tl.log(tl.sum(total, axis=0))
    for start in range(0, n, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + base + cols, mask=cols < n).to(tl.float32)
        tl.store(out_ptr + base + cols, x - top - shift, mask=cols < n)


@triton.jit
def backward_kernel(y_ptr, dy_ptr, dx_ptr, n, BLOCK: tl.constexpr):
    base = tl.program_id(0).to(tl.int64) * n
    totals = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        totals += tl.load(dy_ptr + base + cols, mask=cols < n, other=0.0).to(tl.float32)
    total = tl.sum(totals, axis=0)
    for start in range(0, n, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        y = tl.load(y_ptr + base + cols, mask=cols < n).to(tl.float32)
        dy = tl.load(dy_ptr + base + cols, mask=cols < n).to(tl.float32)
        tl.store(dx_ptr + base + cols, dy - tl.exp(y) * total, mask=cols < n)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        out = torch.empty_like(x)
        forward_kernel[(len(x),)](x, out, x.shape[1], BLOCK=256)
        ctx.save_for_backward(out)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        (y,) = ctx.saved_tensors
        dy = dy.contiguous()
        dx = torch.empty_like(dy)
        backward_kernel[(len(y),)](y, dy, dx, y.shape[1], BLOCK=256)
        return dx


class ModelNew(nn.Module):
    def forward(self, x):
        return Op.apply(x.contiguous())


class Model(nn.Module):
    def forward(self, x):
        return x.log_softmax(dim=1)


batch = 8
classes = 512


def get_inputs():
    return [torch.randn(batch, classes)]
