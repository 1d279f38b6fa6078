"""Wrong: the running total has the input's dtype."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        total = torch.zeros(x.shape[:-1], dtype=x.dtype, device=x.device)
        for chunk in x.split(128, dim=-1):
            total = total + chunk.sum(dim=-1, dtype=total.dtype)
        return total.to(x.dtype)
