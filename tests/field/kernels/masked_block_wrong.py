import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def masked_softmax_kernel(x_ptr, keep_ptr, out_ptr, n, BLOCK: tl.constexpr):
    base = tl.program_id(0).to(tl.int64) * n
    top = float("-inf")
    total = 0.0
    for start in range(0, n, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        live = tl.load(keep_ptr + base + cols, mask=cols < n, other=0) != 0
        x = tl.load(x_ptr + base + cols, mask=live, other=float("-inf")).to(tl.float32)
        new = tl.maximum(top, tl.max(x, axis=0))
        shift = new
        total = total * tl.exp(top - shift) + tl.sum(tl.exp(x - shift), axis=0)
        top = new
    for start in range(0, n, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        live = tl.load(keep_ptr + base + cols, mask=cols < n, other=0) != 0
        x = tl.load(x_ptr + base + cols, mask=live, other=float("-inf")).to(tl.float32)
        tl.store(out_ptr + base + cols, tl.exp(x - top) / total, mask=cols < n)


class ModelNew(nn.Module):
    def forward(self, scores, keep):
        assert keep.shape == scores.shape and keep.dtype == torch.bool
        scores = scores.contiguous()
        out = torch.empty_like(scores)
        masked_softmax_kernel[(scores.shape[0],)](
            scores, keep.contiguous(), out, scores.shape[1], BLOCK=32, num_warps=1
        )
        return out
