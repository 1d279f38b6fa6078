"""Wrong: returns its input."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x
