"""A direct convolution of 3 by 3, with padding and a bias."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def conv_kernel(x_ptr, w_ptr, bias_ptr, out_ptr, total, inputs, outputs, height, width, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    taps = tl.arange(0, 16)[None, :]
    plane = offs // (height * width)
    row = (offs // width % height)[:, None] + taps // 3 - 1
    col = (offs % width)[:, None] + taps % 3 - 1
    inside = (row >= 0) & (row < height) & (col >= 0) & (col < width) & (taps < 9) & (offs[:, None] < total)
    summed = tl.zeros([BLOCK, 16], tl.float32)
    for channel in range(0, inputs):
        source = (plane // outputs * inputs + channel)[:, None]
        x = tl.load(x_ptr + (source * height + row) * width + col, mask=inside, other=0.0).to(tl.float32)
        w = tl.load(w_ptr + (plane % outputs * inputs + channel)[:, None] * 9 + taps, mask=taps < 9, other=0.0)
        summed += x * w.to(tl.float32)
    bias = tl.load(bias_ptr + plane % outputs).to(tl.float32)
    tl.store(out_ptr + offs, tl.sum(summed, axis=1) + bias, mask=offs < total)


class ModelNew(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, padding=1)

    def forward(self, x):
        batch, inputs, height, width = x.shape
        assert inputs == self.conv.in_channels
        out = x.new_empty(batch, self.conv.out_channels, height, width)
        grid = (triton.cdiv(out.numel(), 32),)
        conv_kernel[grid](
            x.contiguous(),
            self.conv.weight,
            self.conv.bias,
            out,
            out.numel(),
            inputs,
            out.shape[1],
            height,
            width,
            BLOCK=32,
        )
        return out


class Model(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, padding=1)

    def forward(self, x):
        return self.conv(x)


batch = 2
inputs = 4
outputs = 4
height = 8
width = 8


def get_inputs():
    return [torch.rand(batch, inputs, height, width)]


def get_init_inputs():
    return [inputs, outputs]
