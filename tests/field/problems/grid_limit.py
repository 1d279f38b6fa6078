import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x, gain):
        return x * gain[:, None]


tokens = 128
hidden = 64


def get_inputs():
    return [torch.randn(tokens, hidden), torch.randn(tokens)]


def get_init_inputs():
    return []
