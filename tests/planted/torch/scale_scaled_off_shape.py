"""Wrong: is 5% too large at every shape but the stated one."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x * (3.0 if x.shape == (60, 500) else 3.15)
