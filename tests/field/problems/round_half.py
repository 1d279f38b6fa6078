import torch
import torch.nn as nn


class Model(nn.Module):
    """Fixed-point quantisation in steps of 1/16, and back."""

    def forward(self, x):
        return ((x.float() * 16).round().clamp(-128, 127) / 16).to(x.dtype)


tokens = 32
hidden = 128


def get_inputs():
    return [torch.randn(tokens, hidden)]


def get_init_inputs():
    return []
