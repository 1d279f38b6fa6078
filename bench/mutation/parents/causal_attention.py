"""Causal attention with an online softmax, which skips the blocks above the diagonal."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def attention_kernel(q_ptr, k_ptr, v_ptr, out_ptr, length, dim, scale, TILE: tl.constexpr, DIM: tl.constexpr):
    tiles = tl.cdiv(length, TILE)
    base = (tl.program_id(0) // tiles).to(tl.int64) * length * dim
    first = tl.program_id(0) % tiles * TILE
    rows = (first + tl.arange(0, TILE))[:, None]
    ds = tl.arange(0, DIM)[None, :]
    q = tl.load(q_ptr + base + rows * dim + ds, mask=(rows < length) & (ds < dim), other=0.0).to(tl.float32)
    top = tl.full([TILE], float("-inf"), tl.float32)
    total = tl.zeros([TILE], tl.float32)
    mixed = tl.zeros([TILE, DIM], tl.float32)
    for start in range(0, first + TILE, TILE):
        keys = start + tl.arange(0, TILE)
        keep = (keys[:, None] < length) & (ds < dim)
        k = tl.load(k_ptr + base + keys[:, None] * dim + ds, mask=keep, other=0.0).to(tl.float32)
        v = tl.load(v_ptr + base + keys[:, None] * dim + ds, mask=keep, other=0.0).to(tl.float32)
        scores = tl.where(keys[None, :] <= rows, tl.dot(q, tl.trans(k), input_precision="ieee") * scale, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, axis=1))
        shift = tl.where(new_top == float("-inf"), 0.0, new_top)
        p = tl.exp(scores - shift[:, None])
        fade = tl.exp(top - shift)
        total = total * fade + tl.sum(p, axis=1)
        mixed = mixed * fade[:, None] + tl.dot(p, v, input_precision="ieee")
        top = new_top
    tl.store(out_ptr + base + rows * dim + ds, mixed / total[:, None], mask=(rows < length) & (ds < dim))


class ModelNew(nn.Module):
    def forward(self, q, k, v):
        heads, length, dim = q.shape
        assert q.shape == k.shape == v.shape and 0 < dim <= 64 and length <= 4096
        q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
        out = torch.empty_like(q)
        grid = (heads * triton.cdiv(length, 16),)
        attention_kernel[grid](q, k, v, out, length, dim, dim**-0.5, TILE=16, DIM=max(16, triton.next_power_of_2(dim)))
        return out


class Model(nn.Module):
    def forward(self, q, k, v):
        scores = q @ k.mT * q.shape[2] ** -0.5
        future = torch.ones(scores.shape[1:], dtype=torch.bool, device=q.device).triu(1)
        return scores.masked_fill(future, float("-inf")).softmax(dim=2) @ v


heads = 2
length = 32
dim = 16


def get_inputs():
    return [torch.rand(heads, length, dim), torch.rand(heads, length, dim), torch.rand(heads, length, dim)]
