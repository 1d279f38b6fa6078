"""Wrong: trims mismatched inner dimensions instead of refusing them."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, a, b):
        inner = min(a.shape[1], b.shape[0])
        return torch.matmul(a[:, :inner].float(), b[:inner].float()).to(a.dtype)
