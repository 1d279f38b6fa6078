"""Wrong: multiplies its input in place."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x.mul_(3.0).clone()
