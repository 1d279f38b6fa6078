"""Picks some columns of each row. A column that is picked twice gets both gradients."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(x_ptr, index_ptr, out_ptr, row_stride, col_stride, total, picks, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    col = tl.load(index_ptr + offs, mask=offs < total, other=0)
    x = tl.load(x_ptr + offs // picks * row_stride + col * col_stride, mask=offs < total)
    tl.store(out_ptr + offs, x, mask=offs < total)


@triton.jit
def backward_kernel(index_ptr, dy_ptr, dx_ptr, n, picks, PICKS: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    slots = tl.arange(0, PICKS)
    index = tl.load(index_ptr + row * picks + slots, mask=slots < picks, other=-1)
    dy = tl.load(dy_ptr + row * picks + slots, mask=slots < picks, other=0.0).to(tl.float32)
    for start in range(0, n, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        dx = tl.sum(tl.where(index[:, None] == cols[None, :], dy[:, None], 0.0), axis=0)
        tl.store(dx_ptr + row * n + cols, dx, mask=cols < n)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, index):
        out = x.new_empty(index.shape)
        grid = (triton.cdiv(index.numel(), 128),)
        forward_kernel[grid](x, index, out, x.stride(0), x.stride(1), index.numel(), index.shape[1], BLOCK=128)
        ctx.save_for_backward(index)
        ctx.n = x.shape[1]
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        rows, picks = dy.shape
        dx = dy.new_empty(rows, ctx.n)
        backward_kernel[(rows,)](
            ctx.saved_tensors[0], dy.contiguous(), dx, ctx.n, picks, PICKS=triton.next_power_of_2(picks), BLOCK=64
        )
        return dx, None


class ModelNew(nn.Module):
    def forward(self, x, index):
        assert len(x) == len(index) and 0 < index.shape[1] <= 128
        return Op.apply(x, index.contiguous())


class Model(nn.Module):
    def forward(self, x, index):
        return x.gather(1, index)


rows = 16
cols = 64
picks = 8


def get_inputs():
    return [torch.randn(rows, cols), torch.randint(0, cols, (rows, picks))]
