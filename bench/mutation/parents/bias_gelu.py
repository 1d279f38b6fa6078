"""A bias, and then GELU in its tanh form."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn
from triton.language.extra import libdevice


@triton.jit
def forward_kernel(x_ptr, bias_ptr, out_ptr, total, n, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    keep = offs < total
    z = tl.load(x_ptr + offs, mask=keep).to(tl.float32) + tl.load(bias_ptr + offs % n).to(tl.float32)
    t = libdevice.tanh(0.79788456 * (z + 0.044715 * z * z * z))
    tl.store(out_ptr + offs, 0.5 * z * (1.0 + t), mask=keep)


@triton.jit
def backward_kernel(x_ptr, bias_ptr, dy_ptr, dz_ptr, total, n, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    keep = offs < total
    z = tl.load(x_ptr + offs, mask=keep).to(tl.float32) + tl.load(bias_ptr + offs % n).to(tl.float32)
    t = libdevice.tanh(0.79788456 * (z + 0.044715 * z * z * z))
    slope = 0.5 * (1.0 + t) + 0.5 * z * (1.0 - t * t) * 0.79788456 * (1.0 + 0.134145 * z * z)
    tl.store(dz_ptr + offs, tl.load(dy_ptr + offs, mask=keep).to(tl.float32) * slope, mask=keep)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, bias):
        out = torch.empty_like(x)
        forward_kernel[(triton.cdiv(x.numel(), 512),)](x, bias, out, x.numel(), len(bias), BLOCK=512)
        ctx.save_for_backward(x, bias)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        x, bias = ctx.saved_tensors
        dz = x.new_empty(x.shape, dtype=torch.float32)
        backward_kernel[(triton.cdiv(x.numel(), 512),)](x, bias, dy.contiguous(), dz, x.numel(), len(bias), BLOCK=512)
        return dz.to(x.dtype), dz.sum(0).to(bias.dtype) if ctx.needs_input_grad[1] else None


class ModelNew(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.bias = nn.Parameter(torch.randn(hidden))

    def forward(self, x):
        assert x.shape[1:] == self.bias.shape
        return Op.apply(x.contiguous(), self.bias)


class Model(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.bias = nn.Parameter(torch.randn(hidden))

    def forward(self, x):
        return F.gelu(x + self.bias, approximate="tanh")


tokens = 16
hidden = 128


def get_inputs():
    return [torch.randn(tokens, hidden)]


def get_init_inputs():
    return [hidden]
