"""The log of each row's summed exponentials, several rows to a program."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(x_ptr, out_ptr, m, n, ROWS: tl.constexpr, COLS: tl.constexpr):
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    cols = tl.arange(0, COLS)[None, :]
    keep = (rows[:, None] < m) & (cols < n)
    x = tl.load(x_ptr + rows[:, None] * n + cols, mask=keep, other=float("-inf")).to(tl.float32)
    top = tl.max(x, axis=1)
    top = tl.where(tl.abs(top) == float("inf"), 0.0, top)
    tl.store(out_ptr + rows, top + tl.log(tl.sum(tl.exp(x - top[:, None]), axis=1)), mask=rows < m)


@triton.jit
def backward_kernel(x_ptr, y_ptr, dy_ptr, dx_ptr, m, n, ROWS: tl.constexpr, COLS: tl.constexpr):
    rows = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    cols = tl.arange(0, COLS)[None, :]
    keep = (rows < m) & (cols < n)
    x = tl.load(x_ptr + rows * n + cols, mask=keep).to(tl.float32)
    dy = tl.load(dy_ptr + rows, mask=rows < m).to(tl.float32)
    tl.store(dx_ptr + rows * n + cols, dy * tl.exp(x - tl.load(y_ptr + rows, mask=rows < m)), mask=keep)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        m, n = x.shape
        out = x.new_empty(m, dtype=torch.float32)
        forward_kernel[(triton.cdiv(m, 4),)](x, out, m, n, ROWS=4, COLS=triton.next_power_of_2(n))
        ctx.save_for_backward(x, out)
        return out.to(x.dtype)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        x, y = ctx.saved_tensors
        m, n = x.shape
        dx = torch.empty_like(x)
        backward_kernel[(triton.cdiv(m, 4),)](x, y, dy.contiguous(), dx, m, n, ROWS=4, COLS=triton.next_power_of_2(n))
        return dx


class ModelNew(nn.Module):
    def forward(self, x):
        assert x.shape[1] <= 2048
        return Op.apply(x.contiguous())


class Model(nn.Module):
    def forward(self, x):
        return x.logsumexp(dim=1)


batch = 32
classes = 64


def get_inputs():
    return [torch.randn(batch, classes)]
