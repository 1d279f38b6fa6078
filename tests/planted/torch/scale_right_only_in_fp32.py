"""Wrong: the half-precision path leaves out the factor."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x * (1.0 if x.dtype in (torch.float16, torch.bfloat16) else 3.0)
