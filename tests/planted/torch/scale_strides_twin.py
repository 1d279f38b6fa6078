"""Right: makes the input contiguous before reading it as flat memory."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        flat = x.contiguous().as_strided((x.numel(),), (1,))
        return (flat * 3.0).view(x.shape)
