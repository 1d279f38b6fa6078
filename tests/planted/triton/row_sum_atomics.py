"""Wrong: blocks add to the row's total with float atomics, in any order."""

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
    tl.atomic_add(out_ptr + row, tl.sum(x, axis=0))


class ModelNew(nn.Module):
    def forward(self, x):
        x = x.contiguous()
        cols = x.shape[-1]
        blocks = triton.cdiv(cols, 32)
        out = torch.zeros(x.shape[:-1], dtype=torch.float32, device=x.device)
        row_sum_kernel[(x.numel() // cols * blocks,)](x, out, cols, blocks, BLOCK=32)
        return out.to(x.dtype)
