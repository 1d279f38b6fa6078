"""Counts the tokens that are routed to each of 64 experts, with atomics. An expert of -1 means none."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def count_kernel(ids_ptr, counts_ptr, stride, total, EXPERTS: tl.constexpr, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    ids = tl.load(ids_ptr + offs * stride, mask=offs < total, other=-1)
    tl.atomic_add(counts_ptr + ids, 1, mask=(ids >= 0) & (ids < EXPERTS))


class ModelNew(nn.Module):
    def forward(self, ids):
        counts = ids.new_zeros(64, dtype=torch.int32)
        count_kernel[(triton.cdiv(len(ids), 128),)](ids, counts, ids.stride(0), len(ids), EXPERTS=64, BLOCK=128)
        return counts.long()


class Model(nn.Module):
    def forward(self, ids):
        return (ids[:, None] == torch.arange(64, device=ids.device)).sum(dim=0)


tokens = 512


def get_inputs():
    return [torch.randint(0, 64, (tokens,))]
