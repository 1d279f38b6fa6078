"""Rotary embedding that pairs neighbours, with tables that each token's position looks up."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def turn_kernel(x_ptr, cos_ptr, sin_ptr, position_ptr, out_ptr, total, half, rows, BLOCK: tl.constexpr):
    pair = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    keep = pair < total
    position = tl.load(position_ptr + pair // half, mask=keep, other=0)
    position = tl.where(position < 0, position + rows, position)
    cos = tl.load(cos_ptr + position * half + pair % half, mask=keep).to(tl.float32)
    sin = tl.load(sin_ptr + position * half + pair % half, mask=keep).to(tl.float32)
    even = tl.load(x_ptr + 2 * pair, mask=keep).to(tl.float32)
    odd = tl.load(x_ptr + 2 * pair + 1, mask=keep).to(tl.float32)
    tl.store(out_ptr + 2 * pair, even * cos - odd * sin, mask=keep)
    tl.store(out_ptr + 2 * pair + 1, odd * cos + even * sin, mask=keep)


class ModelNew(nn.Module):
    def forward(self, x, cos, sin, positions):
        rows, half = cos.shape
        assert cos.shape == sin.shape and x.shape == (len(positions), 2 * half)
        x = x.contiguous()
        out = torch.empty_like(x)
        total = len(x) * half
        turn_kernel[(triton.cdiv(total, 128),)](
            x, cos.contiguous(), sin.contiguous(), positions.contiguous(), out, total, half, rows, BLOCK=128
        )
        return out


class Model(nn.Module):
    def forward(self, x, cos, sin, positions):
        even, odd, cos, sin = x[:, 0::2], x[:, 1::2], cos[positions], sin[positions]
        return torch.stack([even * cos - odd * sin, odd * cos + even * sin], dim=2).flatten(1)


tokens = 16
half = 32
rows = 40


def get_inputs():
    return [
        torch.randn(tokens, 2 * half),
        torch.rand(rows, half),
        torch.rand(rows, half),
        torch.randint(0, rows, (tokens,)),
    ]
