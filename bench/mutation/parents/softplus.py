"""Softplus with a sharpness, and PyTorch's threshold."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn
from triton.language.extra import libdevice


@triton.jit
def forward_kernel(x_ptr, out_ptr, total, beta, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offs, mask=offs < total).to(tl.float32)
    y = tl.where(x * beta > 20.0, x, libdevice.log1p(tl.exp(x * beta)) / beta)
    tl.store(out_ptr + offs, y, mask=offs < total)


@triton.jit
def backward_kernel(x_ptr, dy_ptr, dx_ptr, total, beta, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offs, mask=offs < total).to(tl.float32)
    dy = tl.load(dy_ptr + offs, mask=offs < total).to(tl.float32)
    e = tl.exp(x * beta)
    tl.store(dx_ptr + offs, tl.where(x * beta > 20.0, dy, dy * (e / (e + 1.0))), mask=offs < total)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, beta):
        out = torch.empty_like(x)
        forward_kernel[(triton.cdiv(x.numel(), 1024),)](x, out, x.numel(), beta, BLOCK=1024)
        ctx.save_for_backward(x)
        ctx.beta = beta
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        (x,) = ctx.saved_tensors
        dy = dy.contiguous()
        dx = torch.empty_like(dy)
        backward_kernel[(triton.cdiv(x.numel(), 1024),)](x, dy, dx, x.numel(), ctx.beta, BLOCK=1024)
        return dx, None


class ModelNew(nn.Module):
    def __init__(self, beta):
        super().__init__()
        self.beta = beta

    def forward(self, x):
        return Op.apply(x.contiguous(), self.beta)


class Model(nn.Module):
    def __init__(self, beta):
        super().__init__()
        self.beta = beta

    def forward(self, x):
        return F.softplus(x, self.beta)


batch = 16
features = 128
beta = 1.0


def get_inputs():
    return [torch.rand(batch, features)]


def get_init_inputs():
    return [beta]
