import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def pick_rows_kernel(x_ptr, index_ptr, out_ptr, rows, n, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64)
    row = tl.load(index_ptr + i)
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + i * n + cols, tl.load(x_ptr + row * n + cols, mask=cols < n), mask=cols < n)


class ModelNew(nn.Module):
    def forward(self, x, index):
        rows, n = x.shape
        out = torch.empty(index.numel(), n, device=x.device, dtype=x.dtype)
        pick_rows_kernel[(index.numel(), triton.cdiv(n, 128))](
            x.contiguous(), index.contiguous(), out, rows, n, BLOCK=128
        )
        return out
