"""The unbiased variance of each row."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(x_ptr, out_ptr, mean_ptr, n, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * n + cols, mask=cols < n, other=0.0).to(tl.float32)
    mean = tl.sum(x, axis=0) / n
    centred = tl.where(cols < n, x - mean, 0.0)
    tl.store(mean_ptr + row, mean)
    tl.store(out_ptr + row, tl.sum(centred * centred, axis=0) / (n - 1))


@triton.jit
def backward_kernel(x_ptr, mean_ptr, dy_ptr, dx_ptr, dy_stride, n, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK)
    centred = tl.load(x_ptr + row * n + cols, mask=cols < n).to(tl.float32) - tl.load(mean_ptr + row)
    dy = tl.load(dy_ptr + row * dy_stride).to(tl.float32)
    tl.store(dx_ptr + row * n + cols, 2.0 * dy * centred / (n - 1), mask=cols < n)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        m, n = x.shape
        out, mean = x.new_empty(m), x.new_empty(m, dtype=torch.float32)
        forward_kernel[(m,)](x, out, mean, n, BLOCK=triton.next_power_of_2(n))
        ctx.save_for_backward(x, mean)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        x, mean = ctx.saved_tensors
        m, n = x.shape
        dx = torch.empty_like(x)
        backward_kernel[(m,)](x, mean, dy, dx, dy.stride(0), n, BLOCK=triton.next_power_of_2(n))
        return dx


class ModelNew(nn.Module):
    def forward(self, x):
        assert 0 < x.shape[1] <= 8192
        return Op.apply(x.contiguous())


class Model(nn.Module):
    def forward(self, x):
        return x.var(dim=1)


batch = 16
features = 256


def get_inputs():
    return [torch.rand(batch, features)]
