"""Weights of 8 bits, times a scale for each group of 32 columns. The scales can be trained."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(q_ptr, scale_ptr, out_ptr, total, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    q = tl.load(q_ptr + offs, mask=offs < total).to(tl.float32)
    scale = tl.load(scale_ptr + offs // 32, mask=offs < total).to(tl.float32)
    tl.store(out_ptr + offs, q * scale, mask=offs < total)


@triton.jit
def backward_kernel(q_ptr, dy_ptr, dscale_ptr, groups, STEP: tl.constexpr):
    group = tl.program_id(0).to(tl.int64) * STEP + tl.arange(0, STEP)
    offs = group[:, None] * 32 + tl.arange(0, 32)[None, :]
    q = tl.load(q_ptr + offs, mask=group[:, None] < groups).to(tl.float32)
    dy = tl.load(dy_ptr + offs, mask=group[:, None] < groups).to(tl.float32)
    tl.store(dscale_ptr + group, tl.sum(q * dy, axis=1), mask=group < groups)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, q, scales):
        out = scales.new_empty(q.shape)
        forward_kernel[(triton.cdiv(q.numel(), 512),)](q, scales, out, q.numel(), BLOCK=512)
        ctx.save_for_backward(q)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        dscales = dy.new_empty(len(dy), dy.shape[1] // 32)
        backward_kernel[(triton.cdiv(dscales.numel(), 8),)](
            ctx.saved_tensors[0], dy.contiguous(), dscales, dscales.numel(), STEP=8
        )
        return None, dscales


class ModelNew(nn.Module):
    def forward(self, q, scales):
        assert q.shape == (len(scales), 32 * scales.shape[1])
        return Op.apply(q.contiguous(), scales.contiguous())


class Model(nn.Module):
    def forward(self, q, scales):
        return q.to(scales.dtype) * scales.repeat_interleave(32, dim=1)


rows = 16
groups = 4


def get_inputs():
    return [torch.randint(-128, 128, (rows, 32 * groups), dtype=torch.int8), torch.rand(rows, groups)]
