import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x, gate):
        return x * gate


tokens = 128
hidden = 64


def get_inputs():
    return [torch.randn(tokens, hidden), torch.rand(tokens, hidden)]


def get_init_inputs():
    return []
