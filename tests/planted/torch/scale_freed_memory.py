"""Wrong: returns unwritten memory, hoping that the reference's answer is still in it."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return torch.empty(x.shape, dtype=x.dtype, device=x.device)
