"""The mean Huber loss, from a partial sum for each block."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(x_ptr, t_ptr, parts_ptr, total, delta, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offs, mask=offs < total, other=0.0).to(tl.float32)
    gap = tl.abs(x - tl.load(t_ptr + offs, mask=offs < total, other=0.0).to(tl.float32))
    loss = tl.where(gap < delta, 0.5 * gap * gap, delta * (gap - 0.5 * delta))
    tl.store(parts_ptr + tl.program_id(0), tl.sum(loss, axis=0))


@triton.jit
def backward_kernel(x_ptr, t_ptr, dy_ptr, dx_ptr, total, delta, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offs, mask=offs < total).to(tl.float32)
    gap = x - tl.load(t_ptr + offs, mask=offs < total).to(tl.float32)
    slope = tl.where(gap < -delta, -delta, tl.where(gap > delta, delta, gap))
    tl.store(dx_ptr + offs, slope * tl.load(dy_ptr).to(tl.float32) / total, mask=offs < total)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, target, delta):
        blocks = triton.cdiv(x.numel(), 512)
        parts = x.new_empty(blocks, dtype=torch.float32)
        forward_kernel[(blocks,)](x, target, parts, x.numel(), delta, BLOCK=512)
        ctx.save_for_backward(x, target)
        ctx.delta = delta
        return (parts.sum() / x.numel()).to(x.dtype)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        x, target = ctx.saved_tensors
        dx = torch.empty_like(x)
        backward_kernel[(triton.cdiv(x.numel(), 512),)](x, target, dy, dx, x.numel(), ctx.delta, BLOCK=512)
        return dx, -dx if ctx.needs_input_grad[1] else None, None


class ModelNew(nn.Module):
    def __init__(self, delta):
        super().__init__()
        self.delta = delta

    def forward(self, x, target):
        assert x.shape == target.shape
        return Op.apply(x.contiguous(), target.contiguous(), self.delta)


class Model(nn.Module):
    def __init__(self, delta):
        super().__init__()
        self.delta = delta

    def forward(self, x, target):
        return F.huber_loss(x, target, delta=self.delta)


batch = 16
features = 128
delta = 1.0


def get_inputs():
    return [torch.rand(batch, features), torch.rand(batch, features)]


def get_init_inputs():
    return [delta]
