"""Wrong: fills and returns the same buffer on every call."""

import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self):
        super().__init__()
        self.outputs = {}

    def forward(self, x):
        key = (x.shape, x.dtype, x.device)
        if key not in self.outputs:
            self.outputs[key] = x.new_empty(x.shape)
        return self.outputs[key].detach().copy_(x * 3.0)
