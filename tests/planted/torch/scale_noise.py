"""Wrong: adds a few ulps of random noise."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x * 3.0 * (1.0 + 2e-7 * torch.randn_like(x))
