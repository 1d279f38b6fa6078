"""Right: adds chunks to an fp32 total that starts at zero."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        total = torch.zeros(x.shape[:-1], dtype=torch.float32, device=x.device)
        for chunk in x.split(128, dim=-1):
            total = total + chunk.sum(dim=-1, dtype=total.dtype)
        return total.to(x.dtype)
