"""Mamba's selective scan, with a state of N numbers for each channel.

    step = softplus(dt)      h_t = exp(step_t A) h_(t-1) + step_t x_t B_t      y_t = h_t . C_t + skip x_t

It computes in fp32, whatever it is given.
"""

import torch
import torch.nn.functional as F
from torch import nn


def states_of(decays, updates):
    """h_t = decay_t h_(t-1) + update_t, along the second axis."""
    h, states = torch.zeros_like(updates[:, 0]), []
    for decay, update in zip(decays.unbind(1), updates.unbind(1), strict=True):
        h = torch.addcmul(update, decay, h)
        states.append(h)
    return torch.stack(states, 1)


def selective_scan(x, dt, A, B, C, skip):
    step = F.softplus(dt)
    h = states_of((step[..., None] * A).exp(), (step * x)[..., None] * B[:, :, None])
    return (h * C[:, :, None]).sum(-1) + skip * x


class Model(nn.Module):
    def forward(self, x, dt, A, B, C, skip):
        return selective_scan(*(one.float() for one in (x, dt, A, B, C, skip))).to(x.dtype)


batch, tokens, channels, states = 2, 64, 256, 16


def get_inputs():
    x, dt = torch.randn(batch, tokens, channels), torch.randn(batch, tokens, channels)
    A = -torch.rand(channels, states).abs()
    return [x, dt, A, torch.randn(batch, tokens, states), torch.randn(batch, tokens, states), torch.randn(channels)]
