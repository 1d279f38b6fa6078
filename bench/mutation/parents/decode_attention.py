"""One query for each sequence, over the keys of a cache up to the sequence's last position."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def decode_kernel(q_ptr, k_ptr, v_ptr, last_ptr, out_ptr, slots, dim, scale, KEYS: tl.constexpr, DIM: tl.constexpr):
    sequence = tl.program_id(0).to(tl.int64)
    ds = tl.arange(0, DIM)
    count = tl.minimum(tl.load(last_ptr + sequence) + 1, slots)
    q = tl.load(q_ptr + sequence * dim + ds, mask=ds < dim, other=0.0).to(tl.float32)
    keys = tl.arange(0, KEYS)
    offs = (sequence * slots + keys[:, None]) * dim + ds[None, :]
    keep = (keys[:, None] < count) & (ds[None, :] < dim)
    k = tl.load(k_ptr + offs, mask=keep, other=0.0).to(tl.float32)
    scores = tl.where(keys < count, tl.sum(k * q[None, :], axis=1) * scale, float("-inf"))
    p = tl.exp(scores - tl.max(scores, axis=0))
    v = tl.load(v_ptr + offs, mask=keep, other=0.0).to(tl.float32)
    tl.store(out_ptr + sequence * dim + ds, tl.sum(p[:, None] * v, axis=0) / tl.sum(p, axis=0), mask=ds < dim)


class ModelNew(nn.Module):
    def forward(self, q, k, v, last):
        batch, slots, dim = k.shape
        assert k.shape == v.shape and q.shape == (batch, dim) and last.shape == (batch,) and 0 < slots * dim <= 8192
        out = q.new_empty(batch, dim)
        blocks = {"KEYS": triton.next_power_of_2(slots), "DIM": triton.next_power_of_2(dim)}
        decode_kernel[(batch,)](
            q.contiguous(), k.contiguous(), v.contiguous(), last.contiguous(), out, slots, dim, dim**-0.5, **blocks
        )
        return out


class Model(nn.Module):
    def forward(self, q, k, v, last):
        scores = (k @ q[:, :, None]).squeeze(2) * q.shape[1] ** -0.5
        unused = torch.arange(k.shape[1], device=q.device) > last[:, None]
        return (scores.masked_fill(unused, float("-inf")).softmax(dim=1)[:, None] @ v).squeeze(1)


batch = 4
slots = 32
dim = 16


def get_inputs():
    return [
        torch.randn(batch, dim),
        torch.randn(batch, slots, dim),
        torch.randn(batch, slots, dim),
        torch.randint(0, slots, (batch,)),
    ]
