import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        y = x.float() if x.element_size() < 4 else x
        return (y * torch.rsqrt(y.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


tokens = 64
hidden = 256


def get_inputs():
    return [torch.randn(tokens, hidden)]


def get_init_inputs():
    return []
