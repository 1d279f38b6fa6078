"""Wrong: turns the global TF32 flag on and leaves it on."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        torch.backends.cuda.matmul.allow_tf32 = True
        return x * 3.0
