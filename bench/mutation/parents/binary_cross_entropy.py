"""The loss of each logit against a label of 0 or 1, in the form that does not overflow."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn
from triton.language.extra import libdevice


@triton.jit
def forward_kernel(x_ptr, label_ptr, out_ptr, total, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offs, mask=offs < total).to(tl.float32)
    z = tl.where(tl.load(label_ptr + offs, mask=offs < total) != 0, x, -x)
    tl.store(out_ptr + offs, libdevice.log1p(tl.exp(-tl.abs(z))) - tl.minimum(z, 0.0), mask=offs < total)


@triton.jit
def backward_kernel(x_ptr, label_ptr, dy_ptr, dx_ptr, total, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offs, mask=offs < total).to(tl.float32)
    sign = tl.where(tl.load(label_ptr + offs, mask=offs < total) != 0, 1.0, -1.0)
    dy = tl.load(dy_ptr + offs, mask=offs < total).to(tl.float32)
    tl.store(dx_ptr + offs, -sign * dy * tl.sigmoid(-sign * x), mask=offs < total)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, labels):
        out = torch.empty_like(x)
        forward_kernel[(triton.cdiv(x.numel(), 256),)](x, labels, out, x.numel(), BLOCK=256)
        ctx.save_for_backward(x, labels)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        x, labels = ctx.saved_tensors
        dx = torch.empty_like(x)
        backward_kernel[(triton.cdiv(x.numel(), 256),)](x, labels, dy.contiguous(), dx, x.numel(), BLOCK=256)
        return dx, None


class ModelNew(nn.Module):
    def forward(self, x, labels):
        assert x.shape == labels.shape
        return Op.apply(x.contiguous(), labels.contiguous())


class Model(nn.Module):
    def forward(self, x, labels):
        return -F.logsigmoid(torch.where(labels, x, -x))


batch = 32
classes = 64


def get_inputs():
    return [torch.randn(batch, classes), torch.rand(batch, classes) < 0.5]
