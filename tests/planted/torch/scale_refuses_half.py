"""Wrong: refuses every dtype but fp32."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        if x.dtype != torch.float32:
            raise TypeError("only float32 is supported")
        return x * 3.0
