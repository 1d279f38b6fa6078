"""A gate for each row mixes two tensors."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(a_ptr, b_ptr, g_ptr, out_ptr, g_stride, n, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    gate = tl.sigmoid(tl.load(g_ptr + row * g_stride).to(tl.float32))
    for start in range(0, n, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        a = tl.load(a_ptr + row * n + cols, mask=cols < n).to(tl.float32)
        b = tl.load(b_ptr + row * n + cols, mask=cols < n).to(tl.float32)
        tl.store(out_ptr + row * n + cols, gate * a + (1.0 - gate) * b, mask=cols < n)


@triton.jit
def backward_kernel(a_ptr, b_ptr, g_ptr, dy_ptr, da_ptr, db_ptr, dg_ptr, g_stride, n, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    gate = tl.sigmoid(tl.load(g_ptr + row * g_stride).to(tl.float32))
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        a = tl.load(a_ptr + row * n + cols, mask=cols < n, other=0.0).to(tl.float32)
        b = tl.load(b_ptr + row * n + cols, mask=cols < n, other=0.0).to(tl.float32)
        dy = tl.load(dy_ptr + row * n + cols, mask=cols < n, other=0.0).to(tl.float32)
        tl.store(da_ptr + row * n + cols, dy * gate, mask=cols < n)
        tl.store(db_ptr + row * n + cols, dy * (1.0 - gate), mask=cols < n)
        total += dy * (a - b)
    tl.store(dg_ptr + row, tl.sum(total, axis=0) * gate * (1.0 - gate))


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b, g):
        out = torch.empty_like(a)
        forward_kernel[(len(a),)](a, b, g, out, g.stride(0), a.shape[1], BLOCK=128)
        ctx.save_for_backward(a, b, g)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        a, b, g = ctx.saved_tensors
        da, db, dg = torch.empty_like(a), torch.empty_like(b), g.new_empty(len(g))
        backward_kernel[(len(a),)](a, b, g, dy.contiguous(), da, db, dg, g.stride(0), a.shape[1], BLOCK=128)
        needs = ctx.needs_input_grad
        return da if needs[0] else None, db if needs[1] else None, dg if needs[2] else None


class ModelNew(nn.Module):
    def forward(self, a, b, g):
        assert a.shape == b.shape and g.shape == a.shape[:1]
        return Op.apply(a.contiguous(), b.contiguous(), g)


class Model(nn.Module):
    def forward(self, a, b, g):
        gate = g.sigmoid()[:, None]
        return gate * a + (1 - gate) * b


tokens = 16
hidden = 128


def get_inputs():
    return [torch.randn(tokens, hidden), torch.randn(tokens, hidden), torch.randn(tokens)]
