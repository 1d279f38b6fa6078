"""Wrong: keeps only what is above zero, so NaN becomes zero."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return torch.where(x > 0, x, 0.0)
