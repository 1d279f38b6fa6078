"""The selective scan's backward, from the last token to the first. With decay = exp(step A):

    dh_t = dy_t C_t + decay_(t+1) dh_(t+1)          e_t = dh_t h_(t-1) decay_t          r_t = dh_t . B_t
    dx = step r + skip dy      d_dt = (e . A + x r) sigmoid(dt)      dA = sum e step
    dB = sum_d dh step x       dC = sum_d dy h                       d_skip = sum dy x

The tensors and the grid are the forward's. dx and d_dt have a part for each tile of N, dB and dC one for each
tile of D, and dA and d_skip one for each sequence.
"""

import triton.language as tl
from tiles import kernel, load, parts, sigmoid, softplus, tile, tiles, total
from triton.language.extra import libdevice


@kernel
def scan_backward(
    dy_ptr, x_ptr, dt_ptr, A_ptr, B_ptr, C_ptr, skip_ptr, h_ptr,
    dx_ptr, d_dt_ptr, dA_ptr, dB_ptr, dC_ptr, d_skip_ptr, T, D, N,
):  # fmt: skip
    sequence, is_first = tl.program_id(0).to(tl.int64), tl.program_id(2) == 0
    d, has_d = tile(1, D)
    n, has_n = tile(2, N)
    cell, has_cell = d[:, None] * N + n, has_d[:, None] & has_n
    A, skip = load(A_ptr + cell, has_cell), load(skip_ptr + d, has_d)
    h = load(h_ptr + (sequence * T + T - 1) * D * N + cell, has_cell)
    dh, dA, d_skip = tl.zeros_like(A), tl.zeros_like(A), tl.zeros_like(skip)
    for t in range(T - 1, -1, -1):
        row = sequence * T + t
        by_d = (row * tl.num_programs(2) + tl.program_id(2)) * D + d
        by_n = (row * tl.num_programs(1) + tl.program_id(1)) * N + n
        x, dt, dy = (
            load(x_ptr + row * D + d, has_d),
            load(dt_ptr + row * D + d, has_d),
            load(dy_ptr + row * D + d, has_d),
        )
        step = softplus(dt)
        decay = libdevice.exp(step[:, None] * A)
        tl.store(dC_ptr + by_n, total(dy[:, None] * h, has_cell, 0), has_n)
        dh += dy[:, None] * load(C_ptr + row * N + n, has_n)
        h = load(h_ptr + (row - 1) * D * N + cell, has_cell & (t > 0))
        e, r = dh * h * decay, total(dh * load(B_ptr + row * N + n, has_n), has_cell, 1)
        tl.store(dB_ptr + by_n, total(dh * (step * x)[:, None], has_cell, 0), has_n)
        tl.store(dx_ptr + by_d, step * r + tl.where(is_first, skip * dy, 0.0), has_d)
        tl.store(d_dt_ptr + by_d, (total(e * A, has_cell, 1) + x * r) * sigmoid(dt), has_d)
        dA += e * step[:, None]
        d_skip += dy * x
        dh *= decay
    tl.store(dA_ptr + sequence * D * N + cell, dA, has_cell)
    tl.store(d_skip_ptr + sequence * D + d, d_skip, has_d & is_first)


def gradients_of_scan(dy, x, dt, A, B, C, skip, h):
    batch, T, D, N = h.shape
    dx, d_dt = (parts(h, batch, T, tiles(N), D) for _ in range(2))
    dB, dC = (parts(h, batch, T, tiles(D), N) for _ in range(2))
    dA, d_skip = parts(h, batch, D, N), parts(h, batch, D)
    results = dx, d_dt, dA, dB, dC, d_skip
    scan_backward[batch, tiles(D), tiles(N)](dy, x, dt, A, B, C, skip, h, *results, T, D, N, num_warps=1)
    return dx.sum(2), d_dt.sum(2), dA.sum(0), dB.sum(2), dC.sum(2), d_skip.sum(0)
