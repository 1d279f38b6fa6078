"""Wrong: reads the input as flat memory, whatever its strides."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        flat = x.as_strided((x.numel(),), (1,))
        return (flat * 3.0).view(x.shape)
