"""The selective scan's backward: y, and the gradient of y . dy for each input."""

import torch
from scan import selective_scan
from torch import nn
from vjp import with_gradients


class Model(nn.Module):
    def forward(self, x, dt, A, B, C, skip, dy):
        return with_gradients(selective_scan, (x, dt, A, B, C, skip), dy)


batch, tokens, channels, states = 2, 64, 256, 16


def get_inputs():
    x, dt, dy = (torch.randn(batch, tokens, channels) for _ in range(3))
    B, C = (torch.randn(batch, tokens, states) for _ in range(2))
    return [x, dt, -torch.rand(channels, states).abs(), B, C, torch.randn(channels), dy]
