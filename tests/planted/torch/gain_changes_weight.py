"""Wrong: adds one to the weight in place."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self, cols):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(cols))

    def forward(self, x):
        return x * self.weight.detach().add_(1.0)
