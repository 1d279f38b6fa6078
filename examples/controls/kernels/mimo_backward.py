"""The multi-input, multi-output scan and its backward. With step = softplus(dt) and decay = exp(step A):

    W_t = sum_r (spread_r x_t) B_tr^T      h_t = decay_t h_(t-1) + step_t W_t      y_t = sum_r gather_r (h_t C_tr)

    dh_t = sum_r (gather_r dy_t) C_tr^T + decay_(t+1) dh_(t+1)      e_t = sum(dh_t h_(t-1)) decay_t
    s_r = step dh B_r      dx = sum_r spread_r s_r      d_spread_r = sum x s_r      d_gather_r = sum dy (h C_r)
    dB_r = step dh^T (spread_r x)      dC_r = h^T (gather_r dy)
    d_dt = (e A + sum(dh W)) sigmoid(dt)      dA = sum e step

x and y are [batch, T, H, P], dt is [batch, T, H], B and C are [batch, T, H, R, N], spread and gather are [H, R, P], and
every h_t is kept, as [batch, T, H, P, N]. The grid is heads of sequences by tiles of P by tiles of N. Every result has
a part for each token, and for each tile that it sums over.
"""

import triton
import triton.language as tl
from autograd import with_gradients
from tiles import TILE, dense, kernel, load, parts, sigmoid, softplus, tile, tiles, total
from torch import nn
from triton.language.extra import libdevice


@triton.jit
def written(x, spread_ptrs, B_ptrs, has_p, has_n, R, P, N):
    W = tl.zeros((TILE, TILE), tl.float32)
    for r in range(R):
        W += (x * load(spread_ptrs + r * P, has_p))[:, None] * load(B_ptrs + r * N, has_n)
    return W


@kernel
def mimo_forward(x_ptr, dt_ptr, A_ptr, B_ptr, C_ptr, spread_ptr, gather_ptr, h_ptr, y_ptr, T, H, R, P, N):
    sequence, head = tl.program_id(0).to(tl.int64) // H, tl.program_id(0).to(tl.int64) % H
    p, has_p = tile(1, P)
    n, has_n = tile(2, N)
    cell, has_cell, mix = p[:, None] * N + n, has_p[:, None] & has_n, head * R * P + p
    A, h = load(A_ptr + head, True), tl.zeros((TILE, TILE), tl.float32)
    for t in range(T):
        row = (sequence * T + t) * H + head
        x, step = load(x_ptr + row * P + p, has_p), softplus(load(dt_ptr + row, True))
        W = written(x, spread_ptr + mix, B_ptr + row * R * N + n, has_p, has_n, R, P, N)
        h = libdevice.exp(step * A) * h + step * W
        tl.store(h_ptr + row * P * N + cell, h, has_cell)
        y = tl.zeros_like(x)
        for r in range(R):
            read = total(h * load(C_ptr + (row * R + r) * N + n, has_n), has_cell, 1)
            y += read * load(gather_ptr + mix + r * P, has_p)
        tl.store(y_ptr + (row * tl.num_programs(2) + tl.program_id(2)) * P + p, y, has_p)


@kernel
def mimo_backward(
    dy_ptr, x_ptr, dt_ptr, A_ptr, B_ptr, C_ptr, spread_ptr, gather_ptr, h_ptr,
    dx_ptr, d_dt_ptr, dA_ptr, dB_ptr, dC_ptr, d_spread_ptr, d_gather_ptr, T, H, R, P, N,
):  # fmt: skip
    sequence, head = tl.program_id(0).to(tl.int64) // H, tl.program_id(0).to(tl.int64) % H
    p, has_p = tile(1, P)
    n, has_n = tile(2, N)
    cell, has_cell, mix = p[:, None] * N + n, has_p[:, None] & has_n, head * R * P + p
    A, dh = load(A_ptr + head, True), tl.zeros((TILE, TILE), tl.float32)
    h = load(h_ptr + ((sequence * T + T - 1) * H + head) * P * N + cell, has_cell)
    for t in range(T - 1, -1, -1):
        row = (sequence * T + t) * H + head
        p_part, n_part = row * tl.num_programs(1) + tl.program_id(1), row * tl.num_programs(2) + tl.program_id(2)
        x, dy, dt = load(x_ptr + row * P + p, has_p), load(dy_ptr + row * P + p, has_p), load(dt_ptr + row, True)
        step, dx = softplus(dt), tl.zeros_like(x)
        for r in range(R):
            C, d_read = load(C_ptr + (row * R + r) * N + n, has_n), dy * load(gather_ptr + mix + r * P, has_p)
            dh += d_read[:, None] * C
            tl.store(dC_ptr + (p_part * R + r) * N + n, total(d_read[:, None] * h, has_cell, 0), has_n)
            tl.store(d_gather_ptr + (n_part * R + r) * P + p, dy * total(h * C, has_cell, 1), has_p)
        for r in range(R):
            spread = load(spread_ptr + mix + r * P, has_p)
            s = total(dh * step * load(B_ptr + (row * R + r) * N + n, has_n), has_cell, 1)
            dx += spread * s
            tl.store(dB_ptr + (p_part * R + r) * N + n, total(dh * step * (x * spread)[:, None], has_cell, 0), has_n)
            tl.store(d_spread_ptr + (n_part * R + r) * P + p, x * s, has_p)
        tl.store(dx_ptr + n_part * P + p, dx, has_p)
        h, decay = load(h_ptr + (row - H) * P * N + cell, has_cell & (t > 0)), libdevice.exp(step * A)
        W = written(x, spread_ptr + mix, B_ptr + row * R * N + n, has_p, has_n, R, P, N)
        e, part = total(dh * h, has_cell, None) * decay, p_part * tl.num_programs(2) + tl.program_id(2)
        tl.store(d_dt_ptr + part, (e * A + total(dh * W, has_cell, None)) * sigmoid(dt))
        tl.store(dA_ptr + part, e * step)
        dh *= decay


def mimo(x, dt, A, B, C, spread, gather):
    (batch, T, H, P), (R, N) = x.shape, B.shape[-2:]
    shapes = [x.shape, (batch, T, H), (H,), (batch, T, H, R, N), (batch, T, H, R, N), (H, R, P), (H, R, P)]
    inputs = dense((x, dt, A, B, C, spread, gather), shapes)
    h, y = parts(x, batch, T, H, P, N), parts(x, batch, T, H, tiles(N), P)
    mimo_forward[batch * H, tiles(P), tiles(N)](*inputs, h, y, T, H, R, P, N, num_warps=1)
    return y.sum(3), (*inputs, h)


def gradients_of_mimo(dy, x, dt, A, B, C, spread, gather, h):
    (batch, T, H, P, N), R = h.shape, B.shape[-2]
    dx = parts(h, batch, T, H, tiles(N), P)
    d_dt, dA = (parts(h, batch, T, H, tiles(P) * tiles(N)) for _ in range(2))
    dB, dC = (parts(h, batch, T, H, tiles(P), R, N) for _ in range(2))
    d_spread, d_gather = (parts(h, batch, T, H, tiles(N), R, P) for _ in range(2))
    tensors = dy, x, dt, A, B, C, spread, gather, h, dx, d_dt, dA, dB, dC, d_spread, d_gather
    mimo_backward[batch * H, tiles(P), tiles(N)](*tensors, T, H, R, P, N, num_warps=1)
    shared = 0, 1, 3
    return dx.sum(3), d_dt.sum(3), dA.sum(shared), dB.sum(3), dC.sum(3), d_spread.sum(shared), d_gather.sum(shared)


class ModelNew(nn.Module):
    def forward(self, *inputs):
        return with_gradients(mimo, gradients_of_mimo, inputs[:-1], inputs[-1])
