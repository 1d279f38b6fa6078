import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def group_sum_kernel(x_ptr, count_ptr, out_ptr, slots, n, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    group = tl.program_id(0).to(tl.int64)
    count = tl.minimum(tl.load(count_ptr + group), slots)
    if count == 0:
        return
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros([ROWS, BLOCK], tl.float32)
    for start in range(0, count, ROWS):
        rows = start + tl.arange(0, ROWS)
        keep = (rows[:, None] < count) & (cols[None, :] < n)
        total += tl.load(x_ptr + (group * slots + rows[:, None]) * n + cols[None, :], mask=keep, other=0.0).to(
            tl.float32
        )
    tl.store(out_ptr + group * n + cols, tl.sum(total, axis=0), mask=cols < n)


class ModelNew(nn.Module):
    def forward(self, x, counts):
        experts, slots, n = x.shape
        assert counts.shape == (experts,)
        out = torch.empty(experts, n, device=x.device, dtype=x.dtype)
        group_sum_kernel[(experts, triton.cdiv(n, 64))](
            x.contiguous(), counts.contiguous(), out, slots, n, ROWS=8, BLOCK=64
        )
        return out
