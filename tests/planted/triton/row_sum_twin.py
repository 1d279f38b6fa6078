"""Right: each block stores its own partial sum, and these are added in a fixed order."""

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def row_sum_kernel(x_ptr, out_ptr, cols, blocks, BLOCK: tl.constexpr):
    pid = tl.program_id(0).to(tl.int64)
    row = pid // blocks
    offs = pid % blocks * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * cols + offs, mask=offs < cols, other=0.0).to(tl.float32)
    tl.store(out_ptr + pid, tl.sum(x, axis=0))


class ModelNew(nn.Module):
    def forward(self, x):
        x = x.contiguous()
        cols = x.shape[-1]
        blocks = triton.cdiv(cols, 32)
        out = torch.zeros((*x.shape[:-1], blocks), dtype=torch.float32, device=x.device)
        row_sum_kernel[(x.numel() // cols * blocks,)](x, out, cols, blocks, BLOCK=32)
        return out.sum(dim=-1).to(x.dtype)
