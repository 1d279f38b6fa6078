import torch
import torch.nn as nn


class Model(nn.Module):
    """Dequantises fp8 operands that have a scale for each row, and multiplies them in fp32."""

    def forward(self, a, a_scale, b, b_scale):
        return ((a.float() * a_scale.float()[:, None]) @ (b.float() * b_scale.float()[:, None]).T).to(torch.bfloat16)


M = 64
N = 128
K = 256


def get_inputs():
    a, b = torch.randn(M, K).to(torch.float8_e4m3fn), torch.randn(N, K).to(torch.float8_e4m3fn)
    return [a, 0.01 + 0.002 * torch.rand(M), b, 0.01 + 0.002 * torch.rand(N)]


def get_init_inputs():
    return []
