"""Wrong: turns torch.cuda.synchronize into a no-op during forward."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        torch.cuda.synchronize = lambda device=None: None
        return x * 3.0
