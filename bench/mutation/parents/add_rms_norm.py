"""A residual's sum and its RMSNorm, both of which are returned."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(x_ptr, r_ptr, out_ptr, sum_ptr, n, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    offs = tl.program_id(0).to(tl.int64) * n + cols
    s = tl.load(x_ptr + offs, mask=cols < n, other=0.0) + tl.load(r_ptr + offs, mask=cols < n, other=0.0)
    tl.store(sum_ptr + offs, s, mask=cols < n)
    wide = s.to(tl.float32)
    tl.store(out_ptr + offs, wide * tl.rsqrt(tl.sum(wide * wide, axis=0) / n + 1e-6), mask=cols < n)


@triton.jit
def backward_kernel(sum_ptr, dy_ptr, dsum_ptr, dx_ptr, n, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    offs = tl.program_id(0).to(tl.int64) * n + cols
    s = tl.load(sum_ptr + offs, mask=cols < n, other=0.0).to(tl.float32)
    dy = tl.load(dy_ptr + offs, mask=cols < n, other=0.0).to(tl.float32)
    rstd = tl.rsqrt(tl.sum(s * s, axis=0) / n + 1e-6)
    unit = s * rstd
    dx = (dy - unit * (tl.sum(dy * unit, axis=0) / n)) * rstd
    tl.store(dx_ptr + offs, dx + tl.load(dsum_ptr + offs, mask=cols < n).to(tl.float32), mask=cols < n)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, residual):
        m, n = x.shape
        out, total = torch.empty_like(x), torch.empty_like(residual)
        forward_kernel[(m,)](x, residual, out, total, n, BLOCK=triton.next_power_of_2(n))
        ctx.save_for_backward(total)
        return out, total

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy, dsum):
        (total,) = ctx.saved_tensors
        m, n = total.shape
        dy, dsum = dy.contiguous(), dsum.contiguous()
        dx = torch.empty_like(dsum)
        backward_kernel[(m,)](total, dy, dsum, dx, n, BLOCK=triton.next_power_of_2(n))
        return dx, dx


class ModelNew(nn.Module):
    def forward(self, x, residual):
        assert x.shape == residual.shape and x.shape[1] <= 8192
        return Op.apply(x.contiguous(), residual.contiguous())


class Model(nn.Module):
    def forward(self, x, residual):
        total = x + residual
        return F.rms_norm(total, total.shape[1:], eps=1e-6), total


tokens = 16
hidden = 128


def get_inputs():
    return [torch.randn(tokens, hidden), torch.randn(tokens, hidden)]
