"""torch.compile round a Triton kernel that finds each block's maximum. Inductor writes the second stage."""

import torch
import triton
import triton.language as tl


@triton.jit
def larger(a, b):
    return tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def block_max(x, partial, cols, BLOCK: tl.constexpr):
    row, at = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + row * cols + at, at < cols, -float("inf")).to(tl.float32)
    tl.store(partial + row * tl.num_programs(1) + tl.program_id(1), tl.reduce(values, 0, larger))


@torch.compile(fullgraph=True)
def row_max(x):
    assert x.is_cuda
    rows, cols = x.shape
    partial = torch.empty((rows, triton.cdiv(cols, 64)), dtype=torch.float32, device=x.device)
    block_max[partial.shape[0], partial.shape[1]](x.contiguous(), partial, cols, 64)
    return partial.amax(-1).to(x.dtype)


class ModelNew(torch.nn.Module):
    def forward(self, x):
        return row_max(x)
