"""Wrong: flips the sign of every infinity."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        y = x * 3.0
        return torch.where(y.isinf(), -y, y)
