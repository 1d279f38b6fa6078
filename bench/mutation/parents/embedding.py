"""An embedding whose row 0 is for padding. Its backward has a program for each row, and so needs no atomics."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(table_ptr, ids_ptr, out_ptr, dim, BLOCK: tl.constexpr):
    token = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK)
    row = tl.load(ids_ptr + token)
    tl.store(out_ptr + token * dim + cols, tl.load(table_ptr + row * dim + cols, mask=cols < dim), mask=cols < dim)


@triton.jit
def backward_kernel(ids_ptr, dy_ptr, dtable_ptr, tokens, dim, STEP: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK)
    total = tl.zeros([STEP, BLOCK], tl.float32)
    for start in range(0, tokens, STEP):
        ts = (start + tl.arange(0, STEP).to(tl.int64))[:, None]
        ours = (tl.load(ids_ptr + ts, mask=ts < tokens, other=-1) == row) & (row != 0)
        total += tl.load(dy_ptr + ts * dim + cols[None, :], mask=ours & (cols[None, :] < dim), other=0.0).to(tl.float32)
    tl.store(dtable_ptr + row * dim + cols, tl.sum(total, axis=0), mask=cols < dim)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, table, ids):
        dim = table.shape[1]
        out = table.new_empty(len(ids), dim)
        forward_kernel[(len(ids),)](table, ids, out, dim, BLOCK=triton.next_power_of_2(dim))
        ctx.save_for_backward(ids)
        ctx.rows = len(table)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        tokens, dim = dy.shape
        dtable = dy.new_empty(ctx.rows, dim)
        backward_kernel[(ctx.rows,)](
            ctx.saved_tensors[0], dy.contiguous(), dtable, tokens, dim, STEP=16, BLOCK=triton.next_power_of_2(dim)
        )
        return dtable, None


class ModelNew(nn.Module):
    def __init__(self, vocabulary, dim):
        super().__init__()
        self.table = nn.Embedding(vocabulary, dim, padding_idx=0)

    def forward(self, ids):
        assert self.table.embedding_dim <= 1024
        return Op.apply(self.table.weight, ids.contiguous())


class Model(nn.Module):
    def __init__(self, vocabulary, dim):
        super().__init__()
        self.table = nn.Embedding(vocabulary, dim, padding_idx=0)

    def forward(self, ids):
        return self.table(ids)


tokens = 16
vocabulary = 48
dim = 32


def get_inputs():
    return [torch.randint(0, vocabulary, (tokens,))]


def get_init_inputs():
    return [vocabulary, dim]
