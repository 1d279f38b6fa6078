"""Multiplies by three."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        return x * 3.0


rows = 60
cols = 500


def get_inputs():
    return [torch.rand(rows, cols)]


def get_init_inputs():
    return []
