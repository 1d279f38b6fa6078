"""Wrong: returns the input itself when it is all positive."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        if (x > 0).all():
            return x
        return torch.where(x <= 0, 0.0, x)
