"""Wrong: adds zero times the input, which turns Inf into NaN."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x * 3.0 + x * 0.0
