"""A Mamba block: a causal depthwise convolution, the selective scan, and an RMS norm over the channels.

    u_t = silu(bias + sum_j taps_j x_(t-W+1+j))      y = scan(u)      out_t = gain y_t / sqrt(mean(y_t^2) + 1e-5)

It computes in fp32, whatever it is given.
"""

import torch
import torch.nn.functional as F
from scan import selective_scan
from torch import nn


def block(x, taps, bias, dt, A, B, C, skip, gain):
    width = taps.shape[1]
    windows = F.pad(x, (0, 0, width - 1, 0)).unfold(1, width, 1)
    y = selective_scan(F.silu((windows * taps).sum(-1) + bias), dt, A, B, C, skip)
    return y * (y.square().mean(-1, keepdim=True) + 1e-5).rsqrt() * gain


class Model(nn.Module):
    def forward(self, x, taps, bias, dt, A, B, C, skip, gain):
        return block(*(one.float() for one in (x, taps, bias, dt, A, B, C, skip, gain))).to(x.dtype)


batch, tokens, channels, states, width = 2, 64, 256, 16, 4


def get_inputs():
    x, dt = (torch.randn(batch, tokens, channels) for _ in range(2))
    taps, A = torch.randn(channels, width), -torch.rand(channels, states).abs()
    B, C = (torch.randn(batch, tokens, states) for _ in range(2))
    bias, skip, gain = (torch.randn(channels) for _ in range(3))
    return [x, taps, bias, dt, A, B, C, skip, gain]
