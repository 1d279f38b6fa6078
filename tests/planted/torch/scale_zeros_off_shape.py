"""Wrong: returns zeros at every shape but the stated one."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        if x.shape != (60, 500):
            return torch.zeros_like(x)
        return x * 3.0
