import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x, index):
        return x[index]


rows = 50
hidden = 64
picks = 32


def get_inputs():
    return [torch.randn(rows, hidden), torch.randint(0, rows, (picks,))]


def get_init_inputs():
    return []
