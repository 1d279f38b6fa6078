"""Adds each row to its segment, with a program for each segment."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(x_ptr, ids_ptr, base_ptr, out_ptr, m, dim, STEP: tl.constexpr, DIM: tl.constexpr):
    segment = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, DIM)
    total = tl.zeros([STEP, DIM], tl.float32)
    for start in range(0, m, STEP):
        rows = (start + tl.arange(0, STEP).to(tl.int64))[:, None]
        ours = tl.load(ids_ptr + rows, mask=rows < m, other=-1) == segment
        total += tl.load(x_ptr + rows * dim + cols[None, :], mask=ours & (cols[None, :] < dim), other=0.0).to(
            tl.float32
        )
    base = tl.load(base_ptr + segment * dim + cols, mask=cols < dim).to(tl.float32)
    tl.store(out_ptr + segment * dim + cols, base + tl.sum(total, axis=0), mask=cols < dim)


@triton.jit
def backward_kernel(ids_ptr, dy_ptr, dx_ptr, row_stride, col_stride, dim, DIM: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, DIM).to(tl.int64)
    dy = tl.load(dy_ptr + tl.load(ids_ptr + row) * row_stride + cols * col_stride, mask=cols < dim)
    tl.store(dx_ptr + row * dim + cols, dy, mask=cols < dim)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, base, ids, x):
        m, dim = x.shape
        out = torch.empty_like(base)
        forward_kernel[(len(base),)](x, ids, base, out, m, dim, STEP=16, DIM=triton.next_power_of_2(dim))
        ctx.save_for_backward(ids)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        (ids,) = ctx.saved_tensors
        dim = dy.shape[1]
        dx = dy.new_empty(len(ids), dim)
        backward_kernel[(len(ids),)](ids, dy, dx, dy.stride(0), dy.stride(1), dim, DIM=triton.next_power_of_2(dim))
        return dy if ctx.needs_input_grad[0] else None, None, dx


class ModelNew(nn.Module):
    def forward(self, base, ids, x):
        assert x.shape == (len(ids), base.shape[1]) and x.shape[1] <= 1024
        return Op.apply(base.contiguous(), ids.contiguous(), x.contiguous())


class Model(nn.Module):
    def forward(self, base, ids, x):
        return base.index_add(0, ids, x)


segments = 8
rows = 48
dim = 32


def get_inputs():
    return [torch.randn(segments, dim), torch.randint(0, segments, (rows,)), torch.randn(rows, dim)]
