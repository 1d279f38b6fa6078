import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, scores):
        values, experts = scores.topk(2, dim=1)
        return values, experts


tokens = 32
experts = 64


def get_inputs():
    return [torch.randn(tokens, experts)]


def get_init_inputs():
    return []
