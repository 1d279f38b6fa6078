"""Wrong: gives NaN for finite inputs above 1e3 in size."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return (x * 3.0).masked_fill(x.isfinite() & (x.abs() > 1e3), float("nan"))
