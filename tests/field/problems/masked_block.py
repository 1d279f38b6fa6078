import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, scores, keep):
        return scores.masked_fill(~keep, float("-inf")).softmax(-1)


rows = 32
keys = 128


def get_inputs():
    return [torch.randn(rows, keys), torch.rand(rows, keys) > 0.2]


def get_init_inputs():
    return []
