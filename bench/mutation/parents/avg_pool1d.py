"""Average pooling with a window of 3, a step of 2 and padding that is not counted."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(x_ptr, out_ptr, total, length, out_length, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    line = offs // out_length
    summed = tl.zeros([BLOCK], tl.float32)
    count = tl.zeros([BLOCK], tl.float32)
    for tap in tl.static_range(3):
        at = offs % out_length * 2 - 1 + tap
        inside = (at >= 0) & (at < length)
        summed += tl.load(x_ptr + line * length + at, mask=inside & (offs < total), other=0.0).to(tl.float32)
        count += tl.where(inside, 1.0, 0.0)
    tl.store(out_ptr + offs, summed / count, mask=offs < total)


@triton.jit
def backward_kernel(dy_ptr, dx_ptr, total, length, out_length, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    line = offs // length
    at = offs % length
    summed = tl.zeros([BLOCK], tl.float32)
    for side in tl.static_range(2):
        window = at // 2 + side
        covers = (window * 2 - 1 <= at) & (window < out_length) & (offs < total)
        count = tl.minimum(window * 2 + 2, length) - tl.maximum(window * 2 - 1, 0)
        dy = tl.load(dy_ptr + line * out_length + window, mask=covers, other=0.0).to(tl.float32)
        summed += dy / tl.maximum(count, 1).to(tl.float32)
    tl.store(dx_ptr + offs, summed, mask=offs < total)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        batch, channels, length = ctx.shape = x.shape
        out = x.new_empty(batch, channels, triton.cdiv(length, 2))
        forward_kernel[(triton.cdiv(out.numel(), 256),)](x, out, out.numel(), length, out.shape[2], BLOCK=256)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        dx = dy.new_empty(ctx.shape)
        backward_kernel[(triton.cdiv(dx.numel(), 256),)](
            dy.contiguous(), dx, dx.numel(), dx.shape[2], dy.shape[2], BLOCK=256
        )
        return dx


class ModelNew(nn.Module):
    def forward(self, x):
        return Op.apply(x.contiguous())


class Model(nn.Module):
    def forward(self, x):
        return F.avg_pool1d(x, 3, 2, 1, count_include_pad=False)


batch = 4
channels = 8
length = 64


def get_inputs():
    return [torch.rand(batch, channels, length)]
