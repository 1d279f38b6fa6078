import torch

batch, heads, length, width = 2, 2, 128, 64


class Model(torch.nn.Module):
    def forward(self, x):
        return x * x + 1


def get_inputs():
    return [torch.randn(batch, heads, length, width)]
