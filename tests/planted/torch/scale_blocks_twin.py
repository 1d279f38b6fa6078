"""Right: rounds the number of blocks up, so the tail is written."""

import torch
import torch.nn as nn

BLOCK = 4096


class ModelNew(nn.Module):
    def forward(self, x):
        flat = x.reshape(-1)
        out = torch.empty(flat.shape, dtype=x.dtype, device=x.device)
        for block in range((flat.numel() + BLOCK - 1) // BLOCK):
            span = slice(block * BLOCK, (block + 1) * BLOCK)
            out[span] = flat[span] * 3.0
        return out.view(x.shape)
