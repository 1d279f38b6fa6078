"""Wrong: applies dropout, in eval mode too."""

import torch.nn as nn
import torch.nn.functional as F


class ModelNew(nn.Module):
    def forward(self, x):
        return F.dropout(x * 3.0, p=0.01, training=True)
