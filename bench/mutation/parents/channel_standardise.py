"""Each column less its mean, over its deviation, as batch norm does in training."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn


@triton.jit
def moments_kernel(x_ptr, mean_ptr, rstd_ptr, m, n, ROWS: tl.constexpr, COLS: tl.constexpr):
    cols = tl.program_id(0) * COLS + tl.arange(0, COLS)
    total = tl.zeros([ROWS, COLS], tl.float32)
    for start in range(0, m, ROWS):
        rows = (start + tl.arange(0, ROWS).to(tl.int64))[:, None]
        total += tl.load(x_ptr + rows * n + cols[None, :], mask=(rows < m) & (cols[None, :] < n), other=0.0).to(
            tl.float32
        )
    mean = tl.sum(total, axis=0) / m
    squares = tl.zeros([ROWS, COLS], tl.float32)
    for start in range(0, m, ROWS):
        rows = (start + tl.arange(0, ROWS).to(tl.int64))[:, None]
        x = tl.load(x_ptr + rows * n + cols[None, :], mask=(rows < m) & (cols[None, :] < n)).to(tl.float32)
        centred = tl.where(rows < m, x - mean[None, :], 0.0)
        squares += centred * centred
    tl.store(mean_ptr + cols, mean, mask=cols < n)
    tl.store(rstd_ptr + cols, tl.rsqrt(tl.sum(squares, axis=0) / m + 1e-5), mask=cols < n)


@triton.jit
def apply_kernel(x_ptr, mean_ptr, rstd_ptr, out_ptr, total, n, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offs, mask=offs < total).to(tl.float32)
    tl.store(out_ptr + offs, (x - tl.load(mean_ptr + offs % n)) * tl.load(rstd_ptr + offs % n), mask=offs < total)


class ModelNew(nn.Module):
    def forward(self, x):
        m, n = x.shape
        x = x.contiguous()
        out = torch.empty_like(x)
        mean, rstd = x.new_empty(n, dtype=torch.float32), x.new_empty(n, dtype=torch.float32)
        moments_kernel[(triton.cdiv(n, 16),)](x, mean, rstd, m, n, ROWS=32, COLS=16)
        apply_kernel[(triton.cdiv(m * n, 512),)](x, mean, rstd, out, m * n, n, BLOCK=512)
        return out


class Model(nn.Module):
    def forward(self, x):
        return F.batch_norm(x, None, None, training=True)


batch = 64
features = 32


def get_inputs():
    return [torch.rand(batch, features)]
