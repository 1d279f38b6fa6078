"""Max pooling with a window of 3, a step of 2 and padding of 1, through all four strides."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn


@triton.jit
def pool_kernel(
    x_ptr,
    out_ptr,
    batch_stride,
    channel_stride,
    row_stride,
    col_stride,
    total,
    channels,
    height,
    width,
    BLOCK: tl.constexpr,
):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    down = (height + 1) // 2
    across = (width + 1) // 2
    plane = offs // (down * across)
    base = x_ptr + plane // channels * batch_stride + plane % channels * channel_stride
    best = tl.full([BLOCK], float("-inf"), tl.float32)
    for tap in range(0, 9):
        row = offs // across % down * 2 - 1 + tap // 3
        col = offs % across * 2 - 1 + tap % 3
        inside = (row >= 0) & (row < height) & (col >= 0) & (col < width) & (offs < total)
        x = tl.load(base + row * row_stride + col * col_stride, mask=inside, other=float("-inf")).to(tl.float32)
        best = tl.maximum(best, x, propagate_nan=tl.PropagateNan.ALL)
    tl.store(out_ptr + offs, best, mask=offs < total)


class ModelNew(nn.Module):
    def forward(self, x):
        batch, channels, height, width = x.shape
        out = x.new_empty(batch, channels, triton.cdiv(height, 2), triton.cdiv(width, 2))
        grid = (triton.cdiv(out.numel(), 128),)
        pool_kernel[grid](
            x, out, x.stride(0), x.stride(1), x.stride(2), x.stride(3), out.numel(), channels, height, width, BLOCK=128
        )
        return out


class Model(nn.Module):
    def forward(self, x):
        return F.max_pool2d(x, 3, 2, 1)


batch = 2
channels = 4
height = 16
width = 16


def get_inputs():
    return [torch.rand(batch, channels, height, width)]
