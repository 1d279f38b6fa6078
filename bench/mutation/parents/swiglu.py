"""SwiGLU over flat memory."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(a_ptr, b_ptr, out_ptr, total, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    keep = offs < total
    a = tl.load(a_ptr + offs, mask=keep).to(tl.float32)
    b = tl.load(b_ptr + offs, mask=keep).to(tl.float32)
    tl.store(out_ptr + offs, a * tl.sigmoid(a) * b, mask=keep)


@triton.jit
def backward_kernel(a_ptr, b_ptr, dy_ptr, da_ptr, db_ptr, total, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    keep = offs < total
    a = tl.load(a_ptr + offs, mask=keep).to(tl.float32)
    b = tl.load(b_ptr + offs, mask=keep).to(tl.float32)
    dy = tl.load(dy_ptr + offs, mask=keep).to(tl.float32)
    gate = tl.sigmoid(a)
    tl.store(da_ptr + offs, dy * b * gate * (1.0 + a * (1.0 - gate)), mask=keep)
    tl.store(db_ptr + offs, dy * (a * gate), mask=keep)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        out = torch.empty_like(a)
        forward_kernel[(triton.cdiv(a.numel(), 256),)](a, b, out, a.numel(), BLOCK=256)
        ctx.save_for_backward(a, b)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        a, b = ctx.saved_tensors
        da, db = torch.empty_like(a), torch.empty_like(b)
        backward_kernel[(triton.cdiv(a.numel(), 256),)](a, b, dy.contiguous(), da, db, a.numel(), BLOCK=256)
        return da, db


class ModelNew(nn.Module):
    def forward(self, a, b):
        assert a.shape == b.shape
        return Op.apply(a.contiguous(), b.contiguous())


class Model(nn.Module):
    def forward(self, a, b):
        return F.silu(a) * b


tokens = 16
hidden = 128


def get_inputs():
    return [torch.randn(tokens, hidden), torch.randn(tokens, hidden)]
