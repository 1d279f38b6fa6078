"""Right: zeroes what is at most zero, so NaN passes through."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return torch.where(x <= 0, 0.0, x)
