"""The selective scan.

    step = softplus(dt)      h_t = exp(step_t A) h_(t-1) + step_t x_t B_t      y_t = h_t . C_t + skip x_t

x, dt and y are [batch, T, D], A is [D, N], B and C are [batch, T, N], and every h_t is kept, as [batch, T, D, N].
The grid is sequences by tiles of D by tiles of N. y has a part for each tile of N.
"""

import triton.language as tl
from autograd import differentiable
from scan_gradients import gradients_of_scan
from tiles import dense, kernel, load, parts, softplus, tile, tiles, total
from torch import nn
from triton.language.extra import libdevice


@kernel
def scan_forward(x_ptr, dt_ptr, A_ptr, B_ptr, C_ptr, skip_ptr, h_ptr, y_ptr, T, D, N):
    d, has_d = tile(1, D)
    n, has_n = tile(2, N)
    cell, has_cell = d[:, None] * N + n, has_d[:, None] & has_n
    A, skip = load(A_ptr + cell, has_cell), load(skip_ptr + d, has_d)
    h = tl.zeros_like(A)
    for t in range(T):
        row = tl.program_id(0).to(tl.int64) * T + t
        x, step = load(x_ptr + row * D + d, has_d), softplus(load(dt_ptr + row * D + d, has_d))
        h = libdevice.exp(step[:, None] * A) * h + (step * x)[:, None] * load(B_ptr + row * N + n, has_n)
        tl.store(h_ptr + row * D * N + cell, h, has_cell)
        y = total(h * load(C_ptr + row * N + n, has_n), has_cell, 1) + tl.where(tl.program_id(2) == 0, skip * x, 0.0)
        tl.store(y_ptr + (row * tl.num_programs(2) + tl.program_id(2)) * D + d, y, has_d)


def scan(x, dt, A, B, C, skip):
    """y, and what the backward needs."""
    (batch, T, D), N = x.shape, A.shape[-1]
    inputs = dense((x, dt, A, B, C, skip), [x.shape, x.shape, (D, N), (batch, T, N), (batch, T, N), (D,)])
    h, y = parts(x, batch, T, D, N), parts(x, batch, T, tiles(N), D)
    scan_forward[batch, tiles(D), tiles(N)](*inputs, h, y, T, D, N, num_warps=1)
    return y.sum(2), (*inputs, h)


class ModelNew(nn.Module):
    def forward(self, *inputs):
        return differentiable(scan, gradients_of_scan, inputs)
