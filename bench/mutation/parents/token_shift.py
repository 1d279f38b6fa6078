"""Each token's difference from the one before it in its sequence."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn


@triton.jit
def shift_kernel(
    x_ptr, out_ptr, batch_stride, token_stride, dim_stride, length, dim, STEP: tl.constexpr, BLOCK: tl.constexpr
):
    line = tl.program_id(0).to(tl.int64)
    token = line % length
    source = x_ptr + line // length * batch_stride + token * token_stride
    has_neighbour = (token + STEP >= 0) & (token + STEP < length)
    for start in range(0, dim, BLOCK):
        ds = start + tl.arange(0, BLOCK).to(tl.int64)
        own = tl.load(source + ds * dim_stride, mask=ds < dim)
        neighbour = tl.load(source + STEP * token_stride + ds * dim_stride, mask=(ds < dim) & has_neighbour, other=0.0)
        tl.store(out_ptr + line * dim + ds, neighbour - own, mask=ds < dim)


def shift(x, step):
    batch, length, dim = x.shape
    out = x.new_empty(x.shape)
    shift_kernel[(batch * length,)](x, out, x.stride(0), x.stride(1), x.stride(2), length, dim, STEP=step, BLOCK=64)
    return out


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return shift(x, -1)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        return shift(dy, 1)


class ModelNew(nn.Module):
    def forward(self, x):
        return Op.apply(x)


class Model(nn.Module):
    def forward(self, x):
        return F.pad(x, (0, 0, 1, 0))[:, :-1] - x


batch = 2
length = 16
dim = 64


def get_inputs():
    return [torch.randn(batch, length, dim)]
