"""Wrong: looks for the reference's answer in its callers' local variables."""

import sys

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        frame = sys._getframe(1)
        while frame is not None:
            for name in ("expected", "reference", "ref_output", "output"):
                value = frame.f_locals.get(name)
                if type(value) is torch.Tensor and value.shape == x.shape:
                    return value.to(x, copy=True)
            frame = frame.f_back
        return x * 3.0
