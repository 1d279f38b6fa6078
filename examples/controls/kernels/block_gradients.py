"""The block's backward: the norm's, then the scan's, which gives du, then the convolution's.

    p = gain d_out      dy = scale p - y scale^3 mean(p y)      d_gain = sum d_out y scale
    da = du silu'(a)    dx_t = sum_j taps_j da_(t+W-1-j)        d_taps_j = sum da_t x_(t-W+1+j)      d_bias = sum da

The tensors are the forward's, and scale is [batch, T]. Both kernels have a program for each token, and the gradients of
gain, taps and bias have a part for each.
"""

import triton
import triton.language as tl
from scan_gradients import gradients_of_scan
from tiles import kernel, load, parts, sigmoid

EPSILON = tl.constexpr(1e-5)
ROW = tl.constexpr(32)


@kernel
def normalize_backward(d_out_ptr, y_ptr, gain_ptr, scale_ptr, dy_ptr, d_gain_ptr, D):
    row, products = tl.program_id(0).to(tl.int64), tl.zeros((ROW,), tl.float32)
    for start in range(0, D, ROW):
        d = start + tl.arange(0, ROW)
        p = load(d_out_ptr + row * D + d, d < D) * load(gain_ptr + d, d < D)
        products += p * load(y_ptr + row * D + d, d < D)
    scale = tl.load(scale_ptr + row)
    # In this order nothing underflows, as scale^3 would.
    along = tl.sum(products) / D * scale * scale
    for start in range(0, D, ROW):
        d = start + tl.arange(0, ROW)
        d_out, unit = load(d_out_ptr + row * D + d, d < D), load(y_ptr + row * D + d, d < D) * scale
        tl.store(dy_ptr + row * D + d, d_out * load(gain_ptr + d, d < D) * scale - unit * along, d < D)
        tl.store(d_gain_ptr + row * D + d, d_out * unit, d < D)


@triton.jit
def through_silu(du_ptr, a_ptr, at, mask):
    a = load(a_ptr + at, mask)
    return load(du_ptr + at, mask) * sigmoid(a) * (1 + a * sigmoid(-a))


@kernel
def convolve_backward(du_ptr, a_ptr, x_ptr, taps_ptr, dx_ptr, d_taps_ptr, d_bias_ptr, T, D, W):
    row, d = tl.program_id(0).to(tl.int64), tl.program_id(1).to(tl.int64) * ROW + tl.arange(0, ROW)
    t, has_d = row % T, d < D
    da, dx = through_silu(du_ptr, a_ptr, row * D + d, has_d), tl.zeros((ROW,), tl.float32)
    for j in range(W):
        back = W - 1 - j
        tl.store(
            d_taps_ptr + (row * D + d) * W + j, da * load(x_ptr + (row - back) * D + d, has_d & (back <= t)), has_d
        )
        is_read = has_d & (t + back < T)
        dx += load(taps_ptr + d * W + j, is_read) * through_silu(du_ptr, a_ptr, (row + back) * D + d, is_read)
    tl.store(dx_ptr + row * D + d, dx, has_d)
    tl.store(d_bias_ptr + row * D + d, da, has_d)


def gradients_of_block(d_out, x, taps, bias, dt, A, B, C, skip, gain, a, u, h, y, scale):
    (batch, T, D), W = x.shape, taps.shape[-1]
    dy, d_gain, dx, d_bias = (parts(x, batch, T, D) for _ in range(4))
    d_taps = parts(x, batch, T, D, W)
    normalize_backward[(batch * T,)](d_out, y, gain, scale, dy, d_gain, D, num_warps=1)
    du, *others = gradients_of_scan(dy, u, dt, A, B, C, skip, h)
    convolve_backward[batch * T, triton.cdiv(D, ROW.value)](du, a, x, taps, dx, d_taps, d_bias, T, D, W, num_warps=1)
    return dx, d_taps.sum((0, 1)), d_bias.sum((0, 1)), *others, d_gain.sum((0, 1))
