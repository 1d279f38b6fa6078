"""Wrong: gives NaN for subnormal inputs."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        subnormal = (x != 0) & (x.float().abs() < torch.finfo(torch.float32).tiny)
        return (x * 3.0).masked_fill(subnormal, float("nan"))
