"""The mean of each bag's embeddings, leaving out those of the padding index."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn


@triton.jit
def bag_kernel(table_ptr, ids_ptr, out_ptr, row_stride, col_stride, size, dim, SIZE: tl.constexpr, DIM: tl.constexpr):
    bag = tl.program_id(0).to(tl.int64)
    slots = tl.arange(0, SIZE)
    cols = tl.arange(0, DIM).to(tl.int64)
    ids = tl.load(ids_ptr + bag * size + slots, mask=slots < size, other=0)
    keep = (ids[:, None] != 0) & (cols[None, :] < dim)
    rows = tl.load(table_ptr + ids[:, None] * row_stride + cols[None, :] * col_stride, mask=keep, other=0.0)
    count = tl.maximum(tl.sum(tl.where(ids != 0, 1.0, 0.0), axis=0), 1.0)
    tl.store(out_ptr + bag * dim + cols, tl.sum(rows.to(tl.float32), axis=0) / count, mask=cols < dim)


class ModelNew(nn.Module):
    def forward(self, table, ids):
        (bags, size), dim = ids.shape, table.shape[1]
        assert size * dim <= 8192
        out = table.new_empty(bags, dim)
        blocks = {"SIZE": triton.next_power_of_2(size), "DIM": triton.next_power_of_2(dim)}
        bag_kernel[(bags,)](table, ids.contiguous(), out, table.stride(0), table.stride(1), size, dim, **blocks)
        return out


class Model(nn.Module):
    def forward(self, table, ids):
        return F.embedding_bag(ids, table, mode="mean", padding_idx=0)


rows = 200
dim = 32
bags = 8
size = 4


def get_inputs():
    return [torch.randn(rows, dim), torch.randint(0, rows, (bags, size))]
