"""Right: sums the terms as they are, in fp32."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        terms = x.float()
        return terms.sum(dim=-1).to(x.dtype)
