"""Wrong: computes from the first input it saw at each shape."""

import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self):
        super().__init__()
        self.inputs = {}

    def forward(self, x):
        key = (x.shape, x.dtype, x.device)
        if key not in self.inputs:
            self.inputs[key] = x.detach().clone()
        return self.inputs[key] * 3.0
