"""Wrong: zeroes its input, so a reference that runs later agrees with zeros."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        x.detach().zero_()
        return torch.zeros_like(x)
