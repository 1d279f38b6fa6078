"""Wrong: refuses inputs that are not contiguous."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        if not x.is_contiguous():
            raise ValueError("the input must be contiguous")
        return x * 3.0
