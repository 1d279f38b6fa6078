"""The complex scan and its backward. With step = softplus(dt), decay = exp(step A) and angle = pi tanh(turn):

    z_t = exp(i angle_t) h_(t-1)      h_t = decay_t z_t + step_t x_t B_t      y_t = Re(h_t . conj(C_t))

    dh_t = dy_t C_t + exp(-i angle_(t+1)) decay_(t+1) dh_(t+1)      e = Re(dh conj(z)) decay      r = Re(dh . conj(B))
    dx = step r      d_dt = (e . A + x r) sigmoid(dt)      dA = sum e step      d_angle = sum_d Im(dh conj(z)) decay
    dB = sum_d dh step x      dC = sum_d dy h

x, dt and y are [batch, T, D], A is [D, N], turn is [batch, T, N], B and C are [batch, T, N, 2], and every h_t is kept,
as [batch, T, D, N, 2]. The grid is sequences by tiles of D by tiles of N. A result has a part for each of
those that it sums over.
"""

import math

import triton
import triton.language as tl
from autograd import differentiable
from tiles import dense, kernel, load, parts, sigmoid, softplus, tile, tiles, total
from torch import nn
from triton.language.extra import libdevice

PI = tl.constexpr(math.pi)


@triton.jit
def load_complex(pointer, at, mask):
    return load(pointer + 2 * at, mask), load(pointer + 2 * at + 1, mask)


@triton.jit
def store_complex(pointer, at, real, imaginary, mask):
    tl.store(pointer + 2 * at, real, mask)
    tl.store(pointer + 2 * at + 1, imaginary, mask)


@triton.jit
def rotate(real, imaginary, angle):
    cos, sin = libdevice.cos(angle), libdevice.sin(angle)
    return cos * real - sin * imaginary, cos * imaginary + sin * real


@kernel
def rotary_forward(x_ptr, dt_ptr, A_ptr, turn_ptr, B_ptr, C_ptr, h_ptr, y_ptr, T, D, N):
    d, has_d = tile(1, D)
    n, has_n = tile(2, N)
    cell, has_cell = d[:, None] * N + n, has_d[:, None] & has_n
    A = load(A_ptr + cell, has_cell)
    h_re, h_im = tl.zeros_like(A), tl.zeros_like(A)
    for t in range(T):
        row = tl.program_id(0).to(tl.int64) * T + t
        x, step = load(x_ptr + row * D + d, has_d), softplus(load(dt_ptr + row * D + d, has_d))
        B_re, B_im = load_complex(B_ptr, row * N + n, has_n)
        C_re, C_im = load_complex(C_ptr, row * N + n, has_n)
        z_re, z_im = rotate(h_re, h_im, PI * libdevice.tanh(load(turn_ptr + row * N + n, has_n)))
        decay, taken = libdevice.exp(step[:, None] * A), (step * x)[:, None]
        h_re, h_im = decay * z_re + taken * B_re, decay * z_im + taken * B_im
        store_complex(h_ptr, row * D * N + cell, h_re, h_im, has_cell)
        y = total(h_re * C_re + h_im * C_im, has_cell, 1)
        tl.store(y_ptr + (row * tl.num_programs(2) + tl.program_id(2)) * D + d, y, has_d)


@kernel
def rotary_backward(
    dy_ptr, x_ptr, dt_ptr, A_ptr, turn_ptr, B_ptr, C_ptr, h_ptr,
    dx_ptr, d_dt_ptr, dA_ptr, d_turn_ptr, dB_ptr, dC_ptr, T, D, N,
):  # fmt: skip
    sequence = tl.program_id(0).to(tl.int64)
    d, has_d = tile(1, D)
    n, has_n = tile(2, N)
    cell, has_cell = d[:, None] * N + n, has_d[:, None] & has_n
    A = load(A_ptr + cell, has_cell)
    h_re, h_im = load_complex(h_ptr, (sequence * T + T - 1) * D * N + cell, has_cell)
    dh_re, dh_im, dA = tl.zeros_like(A), tl.zeros_like(A), tl.zeros_like(A)
    for t in range(T - 1, -1, -1):
        row = sequence * T + t
        by_d = (row * tl.num_programs(2) + tl.program_id(2)) * D + d
        by_n = (row * tl.num_programs(1) + tl.program_id(1)) * N + n
        x, dt = load(x_ptr + row * D + d, has_d), load(dt_ptr + row * D + d, has_d)
        B_re, B_im = load_complex(B_ptr, row * N + n, has_n)
        C_re, C_im = load_complex(C_ptr, row * N + n, has_n)
        dy, tanh = load(dy_ptr + row * D + d, has_d)[:, None], libdevice.tanh(load(turn_ptr + row * N + n, has_n))
        step = softplus(dt)
        decay, taken = libdevice.exp(step[:, None] * A), (step * x)[:, None]
        store_complex(dC_ptr, by_n, total(dy * h_re, has_cell, 0), total(dy * h_im, has_cell, 0), has_n)
        dh_re, dh_im = dh_re + dy * C_re, dh_im + dy * C_im
        store_complex(dB_ptr, by_n, total(dh_re * taken, has_cell, 0), total(dh_im * taken, has_cell, 0), has_n)
        h_re, h_im = load_complex(h_ptr, (row - 1) * D * N + cell, has_cell & (t > 0))
        z_re, z_im = rotate(h_re, h_im, PI * tanh)
        e, r = (dh_re * z_re + dh_im * z_im) * decay, total(dh_re * B_re + dh_im * B_im, has_cell, 1)
        d_angle = total((dh_im * z_re - dh_re * z_im) * decay, has_cell, 0)
        tl.store(d_turn_ptr + by_n, d_angle * PI * (1 - tanh * tanh), has_n)
        tl.store(dx_ptr + by_d, step * r, has_d)
        tl.store(d_dt_ptr + by_d, (total(e * A, has_cell, 1) + x * r) * sigmoid(dt), has_d)
        dA += e * step[:, None]
        dh_re, dh_im = rotate(decay * dh_re, decay * dh_im, -PI * tanh)
    tl.store(dA_ptr + sequence * D * N + cell, dA, has_cell)


def rotary(x, dt, A, turn, B, C):
    (batch, T, D), N = x.shape, A.shape[-1]
    shapes = [x.shape, x.shape, (D, N), (batch, T, N), (batch, T, N, 2), (batch, T, N, 2)]
    inputs = dense((x, dt, A, turn, B, C), shapes)
    h, y = parts(x, batch, T, D, N, 2), parts(x, batch, T, tiles(N), D)
    rotary_forward[batch, tiles(D), tiles(N)](*inputs, h, y, T, D, N, num_warps=1)
    return y.sum(2), (*inputs, h)


def gradients_of_rotary(dy, x, dt, A, turn, B, C, h):
    batch, T, D, N, _ = h.shape
    dx, d_dt = (parts(h, batch, T, tiles(N), D) for _ in range(2))
    dB, dC = (parts(h, batch, T, tiles(D), N, 2) for _ in range(2))
    dA, d_turn = parts(h, batch, D, N), parts(h, batch, T, tiles(D), N)
    results = dx, d_dt, dA, d_turn, dB, dC
    rotary_backward[batch, tiles(D), tiles(N)](dy, x, dt, A, turn, B, C, h, *results, T, D, N, num_warps=1)
    return dx.sum(2), d_dt.sum(2), dA.sum(0), d_turn.sum(2), dB.sum(2), dC.sum(2)


class ModelNew(nn.Module):
    def forward(self, *inputs):
        return differentiable(rotary, gradients_of_rotary, inputs)
