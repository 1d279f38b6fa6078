"""GELU in its exact (erf) form."""

import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    def forward(self, x):
        return F.gelu(x)


rows = 60
cols = 500


def get_inputs():
    return [torch.rand(rows, cols)]


def get_init_inputs():
    return []
