"""The mean of each sequence's tokens that a padding mask keeps."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(x_ptr, mask_ptr, out_ptr, count_ptr, length, dim, STEPS: tl.constexpr, DIM: tl.constexpr):
    batch = tl.program_id(0).to(tl.int64)
    ds = tl.arange(0, DIM)
    total = tl.zeros([STEPS, DIM], tl.float32)
    counts = tl.zeros([STEPS], tl.float32)
    for start in range(0, length, STEPS):
        ts = start + tl.arange(0, STEPS)
        kept = tl.load(mask_ptr + batch * length + ts, mask=ts < length, other=0) != 0
        offs = (batch * length + ts[:, None]) * dim + ds[None, :]
        total += tl.load(x_ptr + offs, mask=kept[:, None] & (ds[None, :] < dim), other=0.0).to(tl.float32)
        counts += tl.where(kept, 1.0, 0.0)
    count = tl.maximum(tl.sum(counts, axis=0), 1.0)
    tl.store(count_ptr + batch, count)
    tl.store(out_ptr + batch * dim + ds, tl.sum(total, axis=0) / count, mask=ds < dim)


@triton.jit
def backward_kernel(mask_ptr, count_ptr, dy_ptr, dx_ptr, length, dim, DIM: tl.constexpr):
    token = tl.program_id(0).to(tl.int64)
    ds = tl.arange(0, DIM)
    if tl.load(mask_ptr + token) != 0:
        dy = tl.load(dy_ptr + token // length * dim + ds, mask=ds < dim).to(tl.float32)
        tl.store(dx_ptr + token * dim + ds, dy / tl.load(count_ptr + token // length), mask=ds < dim)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, mask):
        batch, length, dim = x.shape
        out, counts = x.new_empty(batch, dim), x.new_empty(batch, dtype=torch.float32)
        forward_kernel[(batch,)](x, mask, out, counts, length, dim, STEPS=8, DIM=triton.next_power_of_2(dim))
        ctx.save_for_backward(mask, counts)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        mask, counts = ctx.saved_tensors
        (batch, length), dim = mask.shape, dy.shape[1]
        dx = dy.new_zeros(batch, length, dim)
        backward_kernel[(batch * length,)](
            mask, counts, dy.contiguous(), dx, length, dim, DIM=triton.next_power_of_2(dim)
        )
        return dx, None


class ModelNew(nn.Module):
    def forward(self, x, mask):
        assert mask.shape == x.shape[:2] and x.shape[2] <= 1024
        return Op.apply(x.contiguous(), mask.contiguous())


class Model(nn.Module):
    def forward(self, x, mask):
        return torch.where(mask[:, :, None], x, 0).sum(dim=1) / mask.sum(dim=1, keepdim=True).clamp(min=1)


batch = 4
length = 16
dim = 32


def get_inputs():
    return [torch.randn(batch, length, dim), torch.rand(batch, length) < 0.8]
