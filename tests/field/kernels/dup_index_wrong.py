import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def add_rows_kernel(base_ptr, index_ptr, src_ptr, out_ptr, count, n, BLOCK: tl.constexpr):
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    i = tl.program_id(0).to(tl.int64)
    row = tl.load(index_ptr + i)
    total = tl.load(base_ptr + row * n + cols, mask=cols < n).to(tl.float32)
    total += tl.load(src_ptr + i * n + cols, mask=cols < n).to(tl.float32)
    tl.store(out_ptr + row * n + cols, total, mask=cols < n)


class ModelNew(nn.Module):
    def forward(self, base, index, src):
        count, n = src.shape
        assert index.shape == (count,) and base.shape[1] == n
        base = base.contiguous()
        out = base.clone()
        grid = (count, triton.cdiv(n, 64))
        add_rows_kernel[grid](base, index.contiguous(), src.contiguous(), out, count, n, BLOCK=64, num_warps=1)
        return out
