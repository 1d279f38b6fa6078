import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        y = x.float() if x.element_size() < 4 else x
        return (y * torch.rsqrt(y.pow(2).sum(-1, keepdim=True) + 1e-6)).to(x.dtype)


rows = 32
cols = 128


def get_inputs():
    return [torch.randn(rows, cols)]


def get_init_inputs():
    return []
