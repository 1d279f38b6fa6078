import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def pointwise_kernel(x_ptr, out_ptr, total, seed, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    keep = offs < total
    x = tl.load(x_ptr + offs, mask=keep, other=0.0).to(tl.float32)
    tl.store(out_ptr + offs, x * tl.where(tl.rand(seed, offs) >= 0.25, 1.0 / 0.75, 0.0), mask=keep)


class ModelNew(nn.Module):
    def forward(self, x):
        if not self.training:
            return x
        seed = int(torch.randint(2**30, 2**31 - 1, (), device="cpu"))
        x = x.contiguous()
        out = torch.empty_like(x)
        pointwise_kernel[(triton.cdiv(out.numel(), 1024),)](x, out, out.numel(), seed, BLOCK=1024)
        return out
