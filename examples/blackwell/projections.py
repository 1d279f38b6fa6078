"""A problem: three products that share their left operand, in fp16."""

import torch
from torch import nn


class Model(nn.Module):
    def forward(self, x, weights):
        return x @ weights


rows = 128
inner = 64
columns = 256


def get_inputs():
    return [torch.rand(rows, inner).half(), torch.rand(3, inner, columns).half()]


def get_init_inputs():
    return []
