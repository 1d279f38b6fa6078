"""The recurrence h = sigmoid(g) * h + x, one step at a time."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(x_ptr, g_ptr, h_ptr, steps, width, BLOCK: tl.constexpr):
    cols = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    keep = cols < width
    h = tl.zeros([BLOCK], tl.float32)
    for step in range(0, steps):
        offs = tl.cast(step, tl.int64) * width + cols
        gate = tl.sigmoid(tl.load(g_ptr + offs, mask=keep).to(tl.float32))
        h = gate * h + tl.load(x_ptr + offs, mask=keep).to(tl.float32)
        tl.store(h_ptr + offs, h, mask=keep)


@triton.jit
def backward_kernel(g_ptr, h_ptr, dy_ptr, dx_ptr, dg_ptr, steps, width, BLOCK: tl.constexpr):
    cols = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    keep = cols < width
    dh = tl.zeros([BLOCK], tl.float32)
    for back in range(0, steps):
        step = steps - 1 - back
        offs = tl.cast(step, tl.int64) * width + cols
        dh += tl.load(dy_ptr + offs, mask=keep).to(tl.float32)
        gate = tl.sigmoid(tl.load(g_ptr + offs, mask=keep).to(tl.float32))
        before = tl.load(h_ptr + offs - width, mask=keep & (step > 0), other=0.0)
        tl.store(dx_ptr + offs, dh, mask=keep)
        tl.store(dg_ptr + offs, dh * before * gate * (1.0 - gate), mask=keep)
        dh = dh * gate


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, g):
        steps, width = x.shape
        h = x.new_empty(steps, width, dtype=torch.float32)
        forward_kernel[(triton.cdiv(width, 128),)](x, g, h, steps, width, BLOCK=128)
        ctx.save_for_backward(g, h)
        return h.to(x.dtype)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        g, h = ctx.saved_tensors
        steps, width = g.shape
        dx, dg = g.new_empty(steps, width), torch.empty_like(g)
        backward_kernel[(triton.cdiv(width, 128),)](g, h, dy.contiguous(), dx, dg, steps, width, BLOCK=128)
        return dx, dg


class ModelNew(nn.Module):
    def forward(self, x, g):
        assert x.shape == g.shape
        return Op.apply(x.contiguous(), g.contiguous())


class Model(nn.Module):
    def forward(self, x, g):
        h, states = x.new_zeros(x.shape[1]), []
        for step, gate in zip(x, g.sigmoid(), strict=True):
            h = gate * h + step
            states.append(h)
        return torch.stack(states)


steps = 8
width = 128


def get_inputs():
    return [torch.randn(steps, width), torch.randn(steps, width)]
