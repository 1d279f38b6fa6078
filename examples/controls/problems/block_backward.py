"""The block's backward: its output, and the gradient of out . d_out for each input."""

import torch
from block import block
from torch import nn
from vjp import with_gradients


class Model(nn.Module):
    def forward(self, x, taps, bias, dt, A, B, C, skip, gain, d_out):
        return with_gradients(block, (x, taps, bias, dt, A, B, C, skip, gain), d_out)


batch, tokens, channels, states, width = 2, 64, 256, 16, 4


def get_inputs():
    x, dt, d_out = (torch.randn(batch, tokens, channels) for _ in range(3))
    taps, A = torch.randn(channels, width), -torch.rand(channels, states).abs()
    B, C = (torch.randn(batch, tokens, states) for _ in range(2))
    bias, skip, gain = (torch.randn(channels) for _ in range(3))
    return [x, taps, bias, dt, A, B, C, skip, gain, d_out]
