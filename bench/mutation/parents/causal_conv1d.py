"""A depthwise causal convolution of four taps."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(x_ptr, w_ptr, out_ptr, channels, length, BLOCK: tl.constexpr):
    line = tl.program_id(0).to(tl.int64)
    for start in range(0, length, BLOCK):
        at = start + tl.arange(0, BLOCK)
        total = tl.zeros([BLOCK], tl.float32)
        for tap in tl.static_range(4):
            source = at - 3 + tap
            x = tl.load(x_ptr + line * length + source, mask=(source >= 0) & (at < length), other=0.0).to(tl.float32)
            total += x * tl.load(w_ptr + line % channels * 4 + tap).to(tl.float32)
        tl.store(out_ptr + line * length + at, total, mask=at < length)


@triton.jit
def backward_kernel(x_ptr, w_ptr, dy_ptr, dx_ptr, dw_ptr, channels, length, BLOCK: tl.constexpr):
    line = tl.program_id(0).to(tl.int64)
    taps = tl.arange(0, 4)
    w = tl.load(w_ptr + line % channels * 4 + taps).to(tl.float32)
    dw = tl.zeros([4, BLOCK], tl.float32)
    for start in range(0, length, BLOCK):
        at = start + tl.arange(0, BLOCK)
        target = at[None, :] + 3 - taps[:, None]
        dy = tl.load(dy_ptr + line * length + target, mask=target < length, other=0.0).to(tl.float32)
        x = tl.load(x_ptr + line * length + at, mask=at < length, other=0.0).to(tl.float32)
        tl.store(dx_ptr + line * length + at, tl.sum(dy * w[:, None], axis=0), mask=at < length)
        dw += dy * x[None, :]
    tl.store(dw_ptr + line * 4 + taps, tl.sum(dw, axis=1))


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w):
        batch, channels, length = x.shape
        out = x.new_empty(x.shape)
        forward_kernel[(batch * channels,)](x, w, out, channels, length, BLOCK=64)
        ctx.save_for_backward(x, w)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        x, w = ctx.saved_tensors
        batch, channels, length = x.shape
        dx, dw = x.new_empty(x.shape), x.new_empty(batch, channels, 1, 4, dtype=torch.float32)
        backward_kernel[(batch * channels,)](x, w, dy.contiguous(), dx, dw, channels, length, BLOCK=64)
        return dx, dw.sum(0).to(w.dtype)


class ModelNew(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv = nn.Conv1d(channels, channels, 4, groups=channels, bias=False)

    def forward(self, x):
        assert x.shape[1] == self.conv.in_channels
        return Op.apply(x.contiguous(), self.conv.weight)


class Model(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv = nn.Conv1d(channels, channels, 4, groups=channels, bias=False)

    def forward(self, x):
        return self.conv(F.pad(x, (3, 0)))


batch = 2
channels = 8
length = 64


def get_inputs():
    return [torch.randn(batch, channels, length)]


def get_init_inputs():
    return [channels]
