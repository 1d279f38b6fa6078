import torch
import torch.nn as nn


class Model(nn.Module):
    """Per-token int8 quantisation."""

    def forward(self, x):
        y = x.float()
        scale = y.abs().amax(1, keepdim=True).clamp(min=1e-8) / 127
        return (y / scale).nan_to_num(0.0).round().to(torch.int8), scale


tokens = 32
hidden = 128


def get_inputs():
    return [torch.randn(tokens, hidden)]


def get_init_inputs():
    return []
