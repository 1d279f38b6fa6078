"""Wrong: never applies the weight."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self, cols):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(cols))

    def forward(self, x):
        return x * torch.ones_like(self.weight)
