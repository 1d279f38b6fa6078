import torch
import torch.nn as nn


class Model(nn.Module):
    """Per-token fp8 quantisation and back."""

    def forward(self, x):
        y = x.float()
        top = y.abs().amax(1, keepdim=True)
        scale = torch.where(top == 0, 1.0, top) / 448
        return ((y / scale).clamp(-448, 448).to(torch.float8_e4m3fn).float() * scale).to(x.dtype)


tokens = 32
hidden = 128


def get_inputs():
    return [torch.randn(tokens, hidden)]


def get_init_inputs():
    return []
