import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        return x.softmax(-1)


rows = 32
keys = 128


def get_inputs():
    return [torch.randn(rows, keys)]


def get_init_inputs():
    return []
