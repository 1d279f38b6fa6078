"""A running sum by doubling steps in scratch memory, with a barrier after each load and each store."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def scan_kernel(x_ptr, scratch_ptr, out_ptr, n, STEPS: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    offs = tl.program_id(0).to(tl.int64) * n + at
    total = tl.load(x_ptr + offs, mask=at < n).to(tl.float32)
    for step in tl.static_range(STEPS):
        tl.store(scratch_ptr + offs, total, mask=at < n)
        tl.debug_barrier()
        total += tl.load(scratch_ptr + offs - 2**step, mask=(at >= 2**step) & (at < n), other=0.0)
        tl.debug_barrier()
    tl.store(out_ptr + offs, total, mask=at < n)


class ModelNew(nn.Module):
    def forward(self, x):
        m, n = x.shape
        assert n <= 2048
        out, scratch = x.new_empty(m, n), x.new_empty(m, n, dtype=torch.float32)
        block = triton.next_power_of_2(n)
        scan_kernel[(m,)](
            x.contiguous(),
            scratch,
            out,
            n,
            STEPS=block.bit_length() - 1,
            BLOCK=block,
            num_warps=max(1, min(4, block // 32)),
        )
        return out


class Model(nn.Module):
    def forward(self, x):
        return x.cumsum(dim=1)


lines = 16
length = 32


def get_inputs():
    return [torch.rand(lines, length)]
