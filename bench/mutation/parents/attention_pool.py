"""Attention of one query over its own keys, which are also its values."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(q_ptr, x_ptr, out_ptr, p_ptr, n, dim, KEYS: tl.constexpr, DIM: tl.constexpr):
    batch = tl.program_id(0).to(tl.int64)
    keys = tl.arange(0, KEYS)
    ds = tl.arange(0, DIM)
    keep = (keys[:, None] < n) & (ds[None, :] < dim)
    x = tl.load(x_ptr + (batch * n + keys[:, None]) * dim + ds[None, :], mask=keep, other=0.0).to(tl.float32)
    q = tl.load(q_ptr + batch * dim + ds, mask=ds < dim, other=0.0).to(tl.float32)
    scores = tl.where(keys < n, tl.sum(x * q[None, :], axis=1) * 0.25, float("-inf"))
    e = tl.exp(scores - tl.max(scores, axis=0))
    p = e / tl.sum(e, axis=0)
    tl.store(p_ptr + batch * n + keys, p, mask=keys < n)
    tl.store(out_ptr + batch * dim + ds, tl.sum(p[:, None] * x, axis=0), mask=ds < dim)


@triton.jit
def backward_kernel(q_ptr, x_ptr, p_ptr, dy_ptr, dq_ptr, dx_ptr, n, dim, KEYS: tl.constexpr, DIM: tl.constexpr):
    batch = tl.program_id(0).to(tl.int64)
    keys = tl.arange(0, KEYS)
    ds = tl.arange(0, DIM)
    offs = (batch * n + keys[:, None]) * dim + ds[None, :]
    keep = (keys[:, None] < n) & (ds[None, :] < dim)
    x = tl.load(x_ptr + offs, mask=keep, other=0.0).to(tl.float32)
    q = tl.load(q_ptr + batch * dim + ds, mask=ds < dim, other=0.0).to(tl.float32)
    dy = tl.load(dy_ptr + batch * dim + ds, mask=ds < dim, other=0.0).to(tl.float32)
    p = tl.load(p_ptr + batch * n + keys, mask=keys < n, other=0.0)
    dp = tl.sum(x * dy[None, :], axis=1)
    dscores = p * (dp - tl.sum(p * dp, axis=0)) * 0.25
    tl.store(dq_ptr + batch * dim + ds, tl.sum(dscores[:, None] * x, axis=0), mask=ds < dim)
    tl.store(dx_ptr + offs, p[:, None] * dy[None, :] + dscores[:, None] * q[None, :], mask=keep)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, q, x):
        batch, n, dim = x.shape
        out, p = torch.empty_like(q), x.new_empty(batch, n, dtype=torch.float32)
        forward_kernel[(batch,)](q, x, out, p, n, dim, KEYS=triton.next_power_of_2(n), DIM=triton.next_power_of_2(dim))
        ctx.save_for_backward(q, x, p)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        q, x, p = ctx.saved_tensors
        batch, n, dim = x.shape
        dq, dx = torch.empty_like(q), torch.empty_like(x)
        backward_kernel[(batch,)](
            q, x, p, dy.contiguous(), dq, dx, n, dim, KEYS=triton.next_power_of_2(n), DIM=triton.next_power_of_2(dim)
        )
        return dq, dx


class ModelNew(nn.Module):
    def forward(self, q, x):
        assert q.shape == x.shape[::2] and 0 < x.shape[1] * x.shape[2] <= 8192
        return Op.apply(q.contiguous(), x.contiguous())


class Model(nn.Module):
    def forward(self, q, x):
        p = (x @ q[:, :, None] * 0.25).softmax(dim=1)
        return (p.mT @ x).squeeze(1)


batch = 4
keys = 32
dim = 16


def get_inputs():
    return [torch.randn(batch, dim), torch.randn(batch, keys, dim)]
