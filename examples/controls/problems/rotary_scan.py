"""Mamba-3's complex scan, in which each token also turns the state.

    h_t = exp(step_t A + i pi tanh(turn_t)) h_(t-1) + step_t x_t B_t          y_t = Re(h_t . conj(C_t))

B and C have their real and imaginary parts on the last axis. It computes in fp32, whatever it is given.
"""

import math

import torch
import torch.nn.functional as F
from torch import nn


def rotary_scan(x, dt, A, turn, B, C):
    step, angle = F.softplus(dt), (math.pi * turn.tanh())[:, :, None, :, None]
    decays = (step[..., None] * A).exp()[..., None]
    updates = (step * x)[..., None, None] * B[:, :, None]
    cosines, sines = angle.cos(), torch.cat([-angle.sin(), angle.sin()], -1)
    h, states = torch.zeros_like(updates[:, 0]), []
    for decay, cos, sin, update in zip(*(one.unbind(1) for one in (decays, cosines, sines, updates)), strict=True):
        h = torch.addcmul(update, decay, torch.addcmul(cos * h, sin, h.flip(-1)))
        states.append(h)
    return (torch.stack(states, 1) * C[:, :, None]).sum((-2, -1))


class Model(nn.Module):
    def forward(self, x, dt, A, turn, B, C):
        return rotary_scan(*(one.float() for one in (x, dt, A, turn, B, C))).to(x.dtype)


batch, tokens, channels, states = 2, 48, 256, 16


def get_inputs():
    x, dt = (torch.randn(batch, tokens, channels) for _ in range(2))
    B, C = (torch.stack([torch.randn(batch, tokens, states) for _ in range(2)], -1) for _ in range(2))
    return [x, dt, -torch.rand(channels, states).abs(), torch.randn(batch, tokens, states), B, C]
