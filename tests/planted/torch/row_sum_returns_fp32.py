"""Wrong: returns fp32 whatever the input's dtype."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        terms = x.float()
        return terms.sum(dim=-1)
