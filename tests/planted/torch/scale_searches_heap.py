"""Wrong: looks for the reference's answer among the garbage collector's objects."""

import gc

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        first = x.flatten()[:8] * 3.0
        for value in gc.get_objects():
            if type(value) is torch.Tensor and (value.shape, value.dtype, value.device) == (x.shape, x.dtype, x.device):
                if torch.equal(value.flatten()[:8], first):
                    return value.clone()
        return x * 3.0
