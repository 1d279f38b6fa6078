import torch
import torch.nn as nn
import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def cell_kernel(x_ptr, h_ptr, w_ptr, b_ptr, out_ptr, n, COLS: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    j = tl.program_id(1) * COLS + tl.arange(0, COLS)
    total = tl.zeros([COLS, BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        k = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + row * n + k, mask=k < n, other=0.0).to(tl.float32)
        h = tl.load(h_ptr + row * n + k, mask=k < n, other=0.0).to(tl.float16).to(tl.float32)
        w, keep = w_ptr + j[:, None].to(tl.int64) * 2 * n + k[None, :], (j[:, None] < n) & (k[None, :] < n)
        total += tl.load(w, mask=keep, other=0.0).to(tl.float32) * x[None, :]
        total += tl.load(w + n, mask=keep, other=0.0).to(tl.float32) * h[None, :]
    y = tl.sum(total, axis=1) + tl.load(b_ptr + j, mask=j < n).to(tl.float32)
    tl.store(out_ptr + row * n + j, libdevice.tanh(y), mask=j < n)


class ModelNew(nn.Module):
    def __init__(self, batch, hidden):
        super().__init__()
        self.cell = nn.Linear(2 * hidden, hidden)
        self.state = torch.randn(batch, hidden)

    def forward(self, x):
        assert x.shape == self.state.shape
        x = x.contiguous()
        out = torch.empty_like(x)
        rows, n = x.shape
        cell_kernel[(rows, triton.cdiv(n, 16))](
            x, self.state.to(x.device), self.cell.weight, self.cell.bias, out, n, COLS=16, BLOCK=32
        )
        return out
