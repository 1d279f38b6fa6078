"""Doubles a signal's length by linear interpolation."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(x_ptr, out_ptr, total, length, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    at = offs // 2 % length
    neighbour = tl.minimum(tl.maximum(at + offs % 2 * 2 - 1, 0), length - 1)
    near = tl.load(x_ptr + offs // 2, mask=offs < total).to(tl.float32)
    far = tl.load(x_ptr + offs // 2 - at + neighbour, mask=offs < total).to(tl.float32)
    tl.store(out_ptr + offs, 0.75 * near + 0.25 * far, mask=offs < total)


@triton.jit
def backward_kernel(dy_ptr, dx_ptr, total, length, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    keep = offs < total
    at = offs % length
    near = tl.load(dy_ptr + 2 * offs, mask=keep).to(tl.float32) + tl.load(dy_ptr + 2 * offs + 1, mask=keep).to(
        tl.float32
    )
    left = tl.load(dy_ptr + 2 * offs - tl.where(at > 0, 1, 0), mask=keep).to(tl.float32)
    right = tl.load(dy_ptr + 2 * offs + tl.where(at < length - 1, 2, 1), mask=keep).to(tl.float32)
    tl.store(dx_ptr + offs, 0.75 * near + 0.25 * (left + right), mask=keep)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        lines, length = x.shape
        out = x.new_empty(lines, 2 * length)
        forward_kernel[(triton.cdiv(out.numel(), 256),)](x, out, out.numel(), length, BLOCK=256)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        dx = dy.new_empty(len(dy), dy.shape[1] // 2)
        backward_kernel[(triton.cdiv(dx.numel(), 256),)](dy.contiguous(), dx, dx.numel(), dx.shape[1], BLOCK=256)
        return dx


class ModelNew(nn.Module):
    def forward(self, x):
        return Op.apply(x.contiguous())


class Model(nn.Module):
    def forward(self, x):
        left, right = torch.cat([x[:, :1], x[:, :-1]], dim=1), torch.cat([x[:, 1:], x[:, -1:]], dim=1)
        return torch.stack([0.75 * x + 0.25 * left, 0.75 * x + 0.25 * right], dim=2).flatten(1)


lines = 16
length = 64


def get_inputs():
    return [torch.rand(lines, length)]
