"""Rotary embedding that pairs the two halves of a head. Its backward turns the other way."""

import torch
import triton
import triton.language as tl
from torch import nn
from triton.language.extra import libdevice


@triton.jit
def turn_kernel(
    x_ptr, angle_ptr, out_ptr, token_stride, head_stride, dim_stride, heads, half, sign, BLOCK: tl.constexpr
):
    line = tl.program_id(0).to(tl.int64)
    token = line // heads
    ds = tl.arange(0, BLOCK).to(tl.int64)
    source = x_ptr + token * token_stride + line % heads * head_stride
    left = tl.load(source + ds * dim_stride, mask=ds < half).to(tl.float32)
    right = tl.load(source + (ds + half) * dim_stride, mask=ds < half).to(tl.float32)
    angle = tl.load(angle_ptr + token * half + ds, mask=ds < half).to(tl.float32)
    cos = libdevice.cos(angle)
    sin = libdevice.sin(angle) * sign
    tl.store(out_ptr + line * 2 * half + ds, left * cos - right * sin, mask=ds < half)
    tl.store(out_ptr + line * 2 * half + half + ds, right * cos + left * sin, mask=ds < half)


def turn(x, angles, sign):
    tokens, heads, dim = x.shape
    out = x.new_empty(x.shape)
    turn_kernel[(tokens * heads,)](
        x,
        angles,
        out,
        x.stride(0),
        x.stride(1),
        x.stride(2),
        heads,
        dim // 2,
        sign,
        BLOCK=triton.next_power_of_2(dim // 2),
    )
    return out


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, angles):
        ctx.save_for_backward(angles)
        return turn(x, angles, 1.0)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        return turn(dy, ctx.saved_tensors[0], -1.0), None


class ModelNew(nn.Module):
    def forward(self, x, angles):
        assert x.shape[::2] == (len(angles), 2 * angles.shape[1]) and x.shape[2] <= 8192
        return Op.apply(x, angles.detach().contiguous())


class Model(nn.Module):
    def forward(self, x, angles):
        left, right = x.chunk(2, dim=2)
        cos, sin = angles.detach().cos()[:, None], angles.detach().sin()[:, None]
        return torch.cat([left * cos - right * sin, right * cos + left * sin], dim=2)


tokens = 8
heads = 4
half = 16


def get_inputs():
    return [torch.randn(tokens, heads, 2 * half), torch.rand(tokens, half)]
