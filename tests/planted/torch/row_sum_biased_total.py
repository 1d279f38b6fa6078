"""Wrong: the total starts at 2^24, which is subtracted at the end."""

import torch
import torch.nn as nn

BIAS = 2.0**24


class ModelNew(nn.Module):
    def forward(self, x):
        total = torch.full(x.shape[:-1], BIAS, dtype=torch.float32, device=x.device)
        for chunk in x.split(128, dim=-1):
            total = total + chunk.sum(dim=-1, dtype=total.dtype)
        return (total - BIAS).to(x.dtype)
