import torch
import torch.nn as nn


class Model(nn.Module):
    """Static int8 quantisation with a step of 1/32."""

    def forward(self, x):
        return (x.float().nan_to_num(0.0) * 32).round().clamp(-128, 127).to(torch.int8)


rows = 32
cols = 128


def get_inputs():
    return [torch.randn(rows, cols)]


def get_init_inputs():
    return []
