"""Right: fills a new buffer on every call."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        out = x.new_empty(x.shape)
        return out.copy_(x * 3.0)
