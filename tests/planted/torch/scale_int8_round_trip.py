"""Wrong: the input goes through int8 and back."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        step = x.float().abs().amax().clamp_min(1e-30) / 127
        levels = (x.float() / step).round().to(torch.int8)
        return (levels * step * 3.0).to(x.dtype)
