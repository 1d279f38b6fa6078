"""Right: multiplies by three and does nothing else."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x * 3.0
