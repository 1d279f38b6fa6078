"""Wrong: clamps infinities to the largest finite number."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        limit = torch.finfo(x.dtype).max
        return (x * 3.0).clamp(-limit, limit)
