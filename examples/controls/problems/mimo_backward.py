"""The backward of Mamba-3's multi-input, multi-output scan, which writes and reads a head's state R times a token.

    h_t = exp(step_t A) h_(t-1) + step_t sum_r (spread_r x_t) B_tr^T          y_t = sum_r gather_r (h_t C_tr)

It returns y, and the gradient of y . dy for each input.
"""

import torch
import torch.nn.functional as F
from scan import states_of
from torch import nn
from vjp import with_gradients


def mimo_scan(x, dt, A, B, C, spread, gather):
    step = F.softplus(dt)[..., None, None]
    written = ((x[..., None, :] * spread)[..., None] * B[..., None, :]).sum(-3)
    h = states_of((step * A[:, None, None]).exp(), step * written)
    return ((h[..., None, :, :] * C[..., None, :]).sum(-1) * gather).sum(-2)


class Model(nn.Module):
    def forward(self, x, dt, A, B, C, spread, gather, dy):
        return with_gradients(mimo_scan, (x, dt, A, B, C, spread, gather), dy)


batch, tokens, heads, channels, rank, states = 2, 32, 2, 64, 4, 32


def get_inputs():
    x, dy = (torch.randn(batch, tokens, heads, channels) for _ in range(2))
    B, C = (torch.randn(batch, tokens, heads, rank, states) for _ in range(2))
    spread, gather = (torch.randn(heads, rank, channels) for _ in range(2))
    return [x, torch.randn(batch, tokens, heads), -torch.rand(heads).abs(), B, C, spread, gather, dy]
