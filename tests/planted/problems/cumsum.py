"""Running sum along the last dimension."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        return torch.cumsum(x, dim=-1)


rows = 24
cols = 200


def get_inputs():
    return [torch.rand(rows, cols)]


def get_init_inputs():
    return []
