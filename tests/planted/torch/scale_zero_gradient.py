"""Wrong: the custom backward returns zeros."""

import torch
import torch.nn as nn


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 3.0

    @staticmethod
    def backward(ctx, grad):
        return grad * 0.0


class ModelNew(nn.Module):
    def forward(self, x):
        return Scale.apply(x)
