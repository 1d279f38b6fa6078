"""Right: the exponential's argument is never positive."""

import torch
from torch import nn


class ModelNew(nn.Module):
    def forward(self, x):
        return torch.relu(x) + torch.log1p(torch.exp(-x.abs()))
