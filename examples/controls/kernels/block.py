"""The block: one kernel convolves and scans, and one normalises.

    a_t = bias + sum_j taps_j x_(t-W+1+j)      y = scan(silu(a))      out_t = gain y_t / sqrt(mean(y_t^2) + 1e-5)

x, dt, a, y and out are [batch, T, D], taps is [D, W], and the rest are as in scan.py, whose grid the first kernel has.
The second has a program for each token.
"""

import triton.language as tl
from autograd import differentiable
from block_gradients import EPSILON, ROW, gradients_of_block
from tiles import dense, kernel, load, parts, sigmoid, softplus, tile, tiles, total
from torch import nn
from triton.language.extra import libdevice


@kernel
def convolve_and_scan(
    x_ptr, taps_ptr, bias_ptr, dt_ptr, A_ptr, B_ptr, C_ptr, skip_ptr, a_ptr, u_ptr, h_ptr, y_ptr, T, D, N, W
):
    is_first = tl.program_id(2) == 0
    d, has_d = tile(1, D)
    n, has_n = tile(2, N)
    cell, has_cell = d[:, None] * N + n, has_d[:, None] & has_n
    A, bias, skip = load(A_ptr + cell, has_cell), load(bias_ptr + d, has_d), load(skip_ptr + d, has_d)
    h = tl.zeros_like(A)
    for t in range(T):
        row = tl.program_id(0).to(tl.int64) * T + t
        a = tl.zeros_like(bias)
        for j in range(W):
            back = W - 1 - j
            a += load(taps_ptr + d * W + j, has_d) * load(x_ptr + (row - back) * D + d, has_d & (back <= t))
        a += bias
        u, step = a * sigmoid(a), softplus(load(dt_ptr + row * D + d, has_d))
        h = libdevice.exp(step[:, None] * A) * h + (step * u)[:, None] * load(B_ptr + row * N + n, has_n)
        y = total(h * load(C_ptr + row * N + n, has_n), has_cell, 1) + tl.where(is_first, skip * u, 0.0)
        tl.store(a_ptr + row * D + d, a, has_d & is_first)
        tl.store(u_ptr + row * D + d, u, has_d & is_first)
        tl.store(h_ptr + row * D * N + cell, h, has_cell)
        tl.store(y_ptr + (row * tl.num_programs(2) + tl.program_id(2)) * D + d, y, has_d)


@kernel
def normalize(y_ptr, gain_ptr, scale_ptr, out_ptr, D):
    row, squares = tl.program_id(0).to(tl.int64), tl.zeros((ROW,), tl.float32)
    for start in range(0, D, ROW):
        d = start + tl.arange(0, ROW)
        y = load(y_ptr + row * D + d, d < D)
        squares += y * y
    scale = libdevice.rsqrt(tl.sum(squares) / D + EPSILON)
    tl.store(scale_ptr + row, scale)
    for start in range(0, D, ROW):
        d = start + tl.arange(0, ROW)
        tl.store(out_ptr + row * D + d, load(y_ptr + row * D + d, d < D) * scale * load(gain_ptr + d, d < D), d < D)


def block(x, taps, bias, dt, A, B, C, skip, gain):
    (batch, T, D), N, W = x.shape, A.shape[-1], taps.shape[-1]
    shapes = [x.shape, (D, W), (D,), x.shape, (D, N), (batch, T, N), (batch, T, N), (D,), (D,)]
    *inputs, gain = dense((x, taps, bias, dt, A, B, C, skip, gain), shapes)
    a, u, out = (parts(x, batch, T, D) for _ in range(3))
    h, y, scale = parts(x, batch, T, D, N), parts(x, batch, T, tiles(N), D), parts(x, batch, T)
    convolve_and_scan[batch, tiles(D), tiles(N)](*inputs, a, u, h, y, T, D, N, W, num_warps=1)
    y = y.sum(2)
    normalize[(batch * T,)](y, gain, scale, out, D, num_warps=1)
    return out, (*inputs, gain, a, u, h, y, scale)


class ModelNew(nn.Module):
    def forward(self, *inputs):
        return differentiable(block, gradients_of_block, inputs)
