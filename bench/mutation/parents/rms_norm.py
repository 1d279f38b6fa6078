"""RMSNorm. Each program of its backward takes a band of rows, and keeps a part of the weight's gradient."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(x_ptr, w_ptr, out_ptr, rstd_ptr, n, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * n + cols, mask=cols < n, other=0.0).to(tl.float32)
    w = tl.load(w_ptr + cols, mask=cols < n).to(tl.float32)
    rstd = tl.rsqrt(tl.sum(x * x, axis=0) / n + eps)
    tl.store(rstd_ptr + row, rstd)
    tl.store(out_ptr + row * n + cols, x * rstd * w, mask=cols < n)


@triton.jit
def backward_kernel(x_ptr, w_ptr, rstd_ptr, dy_ptr, dx_ptr, dw_ptr, m, n, BAND: tl.constexpr, BLOCK: tl.constexpr):
    band = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK)
    w = tl.load(w_ptr + cols, mask=cols < n, other=0.0).to(tl.float32)
    dw = tl.zeros([BLOCK], tl.float32)
    for step in range(0, BAND):
        row = band * BAND + step
        keep = (cols < n) & (row < m)
        rstd = tl.load(rstd_ptr + row, mask=row < m, other=0.0)
        unit = tl.load(x_ptr + row * n + cols, mask=keep, other=0.0).to(tl.float32) * rstd
        dy = tl.load(dy_ptr + row * n + cols, mask=keep, other=0.0).to(tl.float32)
        tl.store(dx_ptr + row * n + cols, (dy * w - unit * (tl.sum(dy * w * unit, axis=0) / n)) * rstd, mask=keep)
        dw += dy * unit
    tl.store(dw_ptr + band * n + cols, dw, mask=cols < n)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w, eps):
        m, n = x.shape
        out, rstd = torch.empty_like(x), x.new_empty(m, dtype=torch.float32)
        forward_kernel[(m,)](x, w, out, rstd, n, eps, BLOCK=triton.next_power_of_2(n))
        ctx.save_for_backward(x, w, rstd)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        x, w, rstd = ctx.saved_tensors
        m, n = x.shape
        bands = triton.cdiv(m, 4)
        dx, dw = torch.empty_like(x), x.new_empty(bands, n, dtype=torch.float32)
        backward_kernel[(bands,)](x, w, rstd, dy.contiguous(), dx, dw, m, n, BAND=4, BLOCK=triton.next_power_of_2(n))
        return dx, dw.sum(0).to(w.dtype), None


class ModelNew(nn.Module):
    def __init__(self, hidden, eps):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(hidden))
        self.eps = eps

    def forward(self, x):
        assert x.shape[1:] == self.weight.shape and x.shape[1] <= 8192
        return Op.apply(x.contiguous(), self.weight, self.eps)


class Model(nn.Module):
    def __init__(self, hidden, eps):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(hidden))
        self.eps = eps

    def forward(self, x):
        return F.rms_norm(x, self.weight.shape, self.weight, self.eps)


tokens = 16
hidden = 128
eps = 1e-5


def get_inputs():
    return [torch.randn(tokens, hidden)]


def get_init_inputs():
    return [hidden, eps]
