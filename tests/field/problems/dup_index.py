import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, base, index, src):
        return base.index_add(0, index, src)


rows = 32
hidden = 64


def get_inputs():
    return [torch.randn(rows, hidden), torch.randperm(rows), torch.randn(rows, hidden)]


def get_init_inputs():
    return []
