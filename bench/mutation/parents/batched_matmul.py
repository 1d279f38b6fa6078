"""A batch of matrix products, which wraps its rows and columns in place of masking their loads."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def bmm_kernel(a_ptr, b_ptr, c_ptr, m, n, k, TILE: tl.constexpr):
    down = tl.cdiv(m, TILE)
    across = tl.cdiv(n, TILE)
    tile = tl.program_id(0).to(tl.int64)
    batch = tile // (down * across)
    rows = tile // across % down * TILE + tl.arange(0, TILE)
    cols = tile % across * TILE + tl.arange(0, TILE)
    ks = tl.arange(0, TILE).to(tl.int64)
    a_ptrs = a_ptr + (batch * m + rows[:, None] % m) * k + ks[None, :]
    b_ptrs = b_ptr + (batch * k + ks[:, None]) * n + cols[None, :] % n
    total = tl.zeros([TILE, TILE], tl.float32)
    for step in range(0, tl.cdiv(k, TILE)):
        a = tl.load(a_ptrs, mask=ks[None, :] < k - step * TILE, other=0.0)
        b = tl.load(b_ptrs, mask=ks[:, None] < k - step * TILE, other=0.0)
        total += tl.dot(a, b, input_precision="ieee")
        a_ptrs += TILE
        b_ptrs += TILE * n
    tl.store(
        c_ptr + (batch * m + rows[:, None]) * n + cols[None, :], total, mask=(rows[:, None] < m) & (cols[None, :] < n)
    )


class ModelNew(nn.Module):
    def forward(self, a, b):
        (batch, m, k), n = a.shape, b.shape[2]
        assert b.shape[:2] == (batch, k) and n < 2**26
        c = a.new_empty(batch, m, n)
        bmm_kernel[(batch * triton.cdiv(m, 16) * triton.cdiv(n, 16),)](
            a.contiguous(), b.contiguous(), c, m, n, k, TILE=16
        )
        return c


class Model(nn.Module):
    def forward(self, a, b):
        return torch.bmm(a, b)


batch = 2
M = 32
K = 48
N = 16


def get_inputs():
    return [torch.rand(batch, M, K), torch.rand(batch, K, N)]
