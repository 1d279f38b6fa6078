"""Wrong: returns its result on another device."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return (x * 3.0).to("cpu" if x.is_cuda else "meta")
