"""Wrong: rounds the input to bf16."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x.bfloat16().to(x.dtype) * 3.0
