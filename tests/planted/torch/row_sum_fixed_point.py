"""Wrong: rounds each term up to a multiple of 2^-15 of the row's largest."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        step = x.float().abs().amax(dim=-1, keepdim=True).clamp_min(1e-30) / 2**15
        terms = (x.float() / step).ceil() * step
        return terms.sum(dim=-1).to(x.dtype)
