"""Wrong: rounds the operands to fp16."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, a, b):
        return torch.matmul(a.half().float(), b.half().float()).to(a.dtype)
