"""GroupNorm, in three loops over each group."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def norm_kernel(x_ptr, w_ptr, b_ptr, out_ptr, groups, width, length, BLOCK: tl.constexpr):
    group = tl.program_id(0).to(tl.int64)
    n = width * length
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        total += tl.load(x_ptr + group * n + at, mask=at < n, other=0.0).to(tl.float32)
    mean = tl.sum(total, axis=0) / n
    squares = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        centred = tl.where(at < n, tl.load(x_ptr + group * n + at, mask=at < n).to(tl.float32) - mean, 0.0)
        squares += centred * centred
    rstd = tl.rsqrt(tl.sum(squares, axis=0) / n + 1e-5)
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        channel = group % groups * width + at // length
        x = tl.load(x_ptr + group * n + at, mask=at < n).to(tl.float32)
        w = tl.load(w_ptr + channel, mask=at < n).to(tl.float32)
        b = tl.load(b_ptr + channel, mask=at < n).to(tl.float32)
        tl.store(out_ptr + group * n + at, (x - mean) * rstd * w + b, mask=at < n)


class ModelNew(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.norm = nn.GroupNorm(2, channels)

    def forward(self, x):
        batch, channels, length = x.shape
        assert channels == self.norm.num_channels
        x = x.contiguous()
        out = torch.empty_like(x)
        norm_kernel[(batch * 2,)](x, self.norm.weight, self.norm.bias, out, 2, channels // 2, length, BLOCK=256)
        return out


class Model(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.norm = nn.GroupNorm(2, channels)

    def forward(self, x):
        return self.norm(x)


batch = 4
channels = 8
length = 64


def get_inputs():
    return [torch.rand(batch, channels, length)]


def get_init_inputs():
    return [channels]
