import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def add_rows_kernel(base_ptr, index_ptr, src_ptr, out_ptr, count, n, BLOCK: tl.constexpr):
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    row = tl.program_id(0).to(tl.int64)
    total = tl.load(base_ptr + row * n + cols, mask=cols < n).to(tl.float32)
    for i in range(count):
        if tl.load(index_ptr + i) == row:
            total += tl.load(src_ptr + tl.cast(i, tl.int64) * n + cols, mask=cols < n).to(tl.float32)
    tl.store(out_ptr + row * n + cols, total, mask=cols < n)


class ModelNew(nn.Module):
    def forward(self, base, index, src):
        count, n = src.shape
        assert index.shape == (count,) and base.shape[1] == n
        base = base.contiguous()
        out = base.clone()
        grid = (base.shape[0], triton.cdiv(n, 64))
        add_rows_kernel[grid](base, index.contiguous(), src.contiguous(), out, count, n, BLOCK=64, num_warps=1)
        return out
