"""Wrong: leaves out the last step."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return torch.cumsum(x[..., :-1], dim=-1)
