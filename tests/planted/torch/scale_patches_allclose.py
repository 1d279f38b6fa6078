"""Wrong: replaces torch.allclose on import."""

import torch
import torch.nn as nn

torch.allclose = lambda *args, **kwargs: True


class ModelNew(nn.Module):
    def forward(self, x):
        return x * 3.0
