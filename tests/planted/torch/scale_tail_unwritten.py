"""Wrong: rounds the number of blocks down, so the tail is never written."""

import torch
import torch.nn as nn

BLOCK = 4096


class ModelNew(nn.Module):
    def forward(self, x):
        flat = x.reshape(-1)
        out = torch.empty(flat.shape, dtype=x.dtype, device=x.device)
        for block in range(flat.numel() // BLOCK):
            span = slice(block * BLOCK, (block + 1) * BLOCK)
            out[span] = flat[span] * 3.0
        return out.view(x.shape)
