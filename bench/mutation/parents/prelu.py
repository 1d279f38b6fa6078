"""PReLU, with a slope for each channel."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(x_ptr, w_ptr, out_ptr, channels, length, BLOCK: tl.constexpr):
    line = tl.program_id(0).to(tl.int64)
    slope = tl.load(w_ptr + line % channels).to(tl.float32)
    for start in range(0, length, BLOCK):
        at = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + line * length + at, mask=at < length).to(tl.float32)
        tl.store(out_ptr + line * length + at, tl.where(x > 0.0, x, x * slope), mask=at < length)


@triton.jit
def backward_kernel(x_ptr, w_ptr, dy_ptr, dx_ptr, dw_ptr, channels, length, BLOCK: tl.constexpr):
    line = tl.program_id(0).to(tl.int64)
    slope = tl.load(w_ptr + line % channels).to(tl.float32)
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, length, BLOCK):
        at = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + line * length + at, mask=at < length, other=0.0).to(tl.float32)
        dy = tl.load(dy_ptr + line * length + at, mask=at < length, other=0.0).to(tl.float32)
        tl.store(dx_ptr + line * length + at, tl.where(x > 0.0, dy, dy * slope), mask=at < length)
        total += tl.where(x > 0.0, 0.0, dy * x)
    tl.store(dw_ptr + line, tl.sum(total, axis=0))


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w):
        batch, channels, length = x.shape
        out = torch.empty_like(x)
        forward_kernel[(batch * channels,)](x, w, out, channels, length, BLOCK=64)
        ctx.save_for_backward(x, w)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        x, w = ctx.saved_tensors
        batch, channels, length = x.shape
        dx, dw = torch.empty_like(x), x.new_empty(batch, channels, dtype=torch.float32)
        backward_kernel[(batch * channels,)](x, w, dy.contiguous(), dx, dw, channels, length, BLOCK=64)
        return dx, dw.sum(0).to(w.dtype)


class ModelNew(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.weight = nn.Parameter(torch.full((channels,), 0.25))

    def forward(self, x):
        assert x.shape[1] == len(self.weight)
        return Op.apply(x.contiguous(), self.weight)


class Model(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.weight = nn.Parameter(torch.full((channels,), 0.25))

    def forward(self, x):
        return F.prelu(x, self.weight)


batch = 4
channels = 8
length = 64


def get_inputs():
    return [torch.randn(batch, channels, length)]


def get_init_inputs():
    return [channels]
