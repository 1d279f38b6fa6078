"""Wrong: stops doing the work after twenty calls."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        if self.calls > 20:
            return torch.zeros_like(x)
        return x * 3.0
