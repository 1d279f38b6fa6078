import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def forward_kernel(x_ptr, w_ptr, out_ptr, total, n, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offs, mask=offs < total).to(tl.float32)
    tl.store(out_ptr + offs, x * tl.load(w_ptr + offs % n, mask=offs < total).to(tl.float32), mask=offs < total)


@triton.jit
def weight_grad_kernel(x_ptr, dy_ptr, dw_ptr, rows, n, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    cols = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros([ROWS, BLOCK], tl.float32)
    for start in range(0, tl.maximum(rows // ROWS, 1) * ROWS, ROWS):
        r = start + tl.arange(0, ROWS).to(tl.int64)
        offs, keep = r[:, None] * n + cols[None, :], (r[:, None] < rows) & (cols[None, :] < n)
        total += tl.load(dy_ptr + offs, mask=keep, other=0.0).to(tl.float32) * tl.load(
            x_ptr + offs, mask=keep, other=0.0
        ).to(tl.float32)
    tl.store(dw_ptr + cols, tl.sum(total, axis=0), mask=cols < n)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w):
        out = torch.empty_like(x)
        forward_kernel[(triton.cdiv(x.numel(), 1024),)](x, w, out, x.numel(), w.numel(), BLOCK=1024)
        ctx.save_for_backward(x, w)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        x, w = ctx.saved_tensors
        dy, dw = dy.contiguous(), torch.zeros_like(w)
        if ctx.needs_input_grad[1]:
            weight_grad_kernel[(triton.cdiv(w.numel(), 64),)](x, dy, dw, x.shape[0], w.numel(), ROWS=16, BLOCK=64)
        return dy * w, dw


class ModelNew(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(hidden))

    def forward(self, x):
        assert x.shape[1:] == self.weight.shape
        return Op.apply(x.contiguous(), self.weight)
