"""Multiplies each column by one plus a learned weight."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, cols):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(cols))

    def forward(self, x):
        return x * (self.weight + 1.0)


rows = 60
cols = 500


def get_inputs():
    return [torch.rand(rows, cols)]


def get_init_inputs():
    return [cols]
