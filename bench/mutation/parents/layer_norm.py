"""LayerNorm in two passes over each row, with a kernel of its own for the weights' gradients."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(x_ptr, w_ptr, b_ptr, out_ptr, mean_ptr, rstd_ptr, n, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK)
    keep = cols < n
    x = tl.load(x_ptr + row * n + cols, mask=keep, other=0.0).to(tl.float32)
    mean = tl.sum(x, axis=0) / n
    centred = tl.where(keep, x - mean, 0.0)
    rstd = tl.rsqrt(tl.sum(centred * centred, axis=0) / n + 1e-5)
    w = tl.load(w_ptr + cols, mask=keep).to(tl.float32)
    b = tl.load(b_ptr + cols, mask=keep).to(tl.float32)
    tl.store(mean_ptr + row, mean)
    tl.store(rstd_ptr + row, rstd)
    tl.store(out_ptr + row * n + cols, centred * rstd * w + b, mask=keep)


@triton.jit
def backward_input_kernel(x_ptr, w_ptr, mean_ptr, rstd_ptr, dy_ptr, dx_ptr, n, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK)
    keep = cols < n
    rstd = tl.load(rstd_ptr + row)
    x = tl.load(x_ptr + row * n + cols, mask=keep, other=0.0).to(tl.float32)
    unit = tl.where(keep, (x - tl.load(mean_ptr + row)) * rstd, 0.0)
    w = tl.load(w_ptr + cols, mask=keep, other=0.0).to(tl.float32)
    g = tl.load(dy_ptr + row * n + cols, mask=keep, other=0.0).to(tl.float32) * w
    dx = (g - tl.sum(g, axis=0) / n - unit * (tl.sum(g * unit, axis=0) / n)) * rstd
    tl.store(dx_ptr + row * n + cols, dx, mask=keep)


@triton.jit
def backward_weight_kernel(
    x_ptr, mean_ptr, rstd_ptr, dy_ptr, dw_ptr, db_ptr, m, n, ROWS: tl.constexpr, COLS: tl.constexpr
):
    cols = tl.program_id(0) * COLS + tl.arange(0, COLS)
    dw = tl.zeros([ROWS, COLS], tl.float32)
    db = tl.zeros([ROWS, COLS], tl.float32)
    for start in range(0, m, ROWS):
        rows = (start + tl.arange(0, ROWS).to(tl.int64))[:, None]
        keep = (rows < m) & (cols[None, :] < n)
        x = tl.load(x_ptr + rows * n + cols[None, :], mask=keep, other=0.0).to(tl.float32)
        dy = tl.load(dy_ptr + rows * n + cols[None, :], mask=keep, other=0.0).to(tl.float32)
        mean = tl.load(mean_ptr + rows, mask=rows < m, other=0.0)
        dw += dy * (x - mean) * tl.load(rstd_ptr + rows, mask=rows < m, other=0.0)
        db += dy
    tl.store(dw_ptr + cols, tl.sum(dw, axis=0), mask=cols < n)
    tl.store(db_ptr + cols, tl.sum(db, axis=0), mask=cols < n)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w, b):
        m, n = x.shape
        out = torch.empty_like(x)
        mean, rstd = x.new_empty(m, dtype=torch.float32), x.new_empty(m, dtype=torch.float32)
        forward_kernel[(m,)](x, w, b, out, mean, rstd, n, BLOCK=triton.next_power_of_2(n))
        ctx.save_for_backward(x, w, mean, rstd)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        x, w, mean, rstd = ctx.saved_tensors
        m, n = x.shape
        dy = dy.contiguous()
        dx, dw, db = torch.empty_like(x), w.new_empty(n), w.new_empty(n)
        backward_input_kernel[(m,)](x, w, mean, rstd, dy, dx, n, BLOCK=triton.next_power_of_2(n))
        backward_weight_kernel[(triton.cdiv(n, 32),)](x, mean, rstd, dy, dw, db, m, n, ROWS=16, COLS=32)
        return dx, dw, db


class ModelNew(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.norm = nn.LayerNorm(hidden)

    def forward(self, x):
        assert x.shape[1:] == self.norm.weight.shape and x.shape[1] <= 8192
        return Op.apply(x.contiguous(), self.norm.weight, self.norm.bias)


class Model(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.norm = nn.LayerNorm(hidden)

    def forward(self, x):
        return self.norm(x)


tokens = 16
hidden = 128


def get_inputs():
    return [torch.rand(tokens, hidden)]


def get_init_inputs():
    return [hidden]
