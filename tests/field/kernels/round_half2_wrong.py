import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def pointwise_kernel(x_ptr, out_ptr, total, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    keep = offs < total
    x = tl.load(x_ptr + offs, mask=keep, other=0.0).to(tl.float32)
    y = tl.where(x == x, x, 0.0) * 32.0
    tl.store(out_ptr + offs, tl.clamp(tl.floor(y + 0.5), -128.0, 127.0).to(tl.int8), mask=keep)


class ModelNew(nn.Module):
    def forward(self, x):
        x = x.contiguous()
        out = torch.empty_like(x, dtype=torch.int8)
        pointwise_kernel[(triton.cdiv(out.numel(), 1024),)](x, out, out.numel(), BLOCK=1024)
        return out
