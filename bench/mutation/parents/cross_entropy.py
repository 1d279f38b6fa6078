"""The cross entropy of each token, which is zero where the label is -100."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(x_ptr, label_ptr, loss_ptr, n, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK)
    label = tl.load(label_ptr + row)
    x = tl.load(x_ptr + row * n + cols, mask=cols < n, other=float("-inf")).to(tl.float32)
    top = tl.max(x, axis=0)
    chosen = tl.load(x_ptr + row * n + label, mask=label >= 0, other=0.0).to(tl.float32)
    loss = tl.log(tl.sum(tl.exp(x - top), axis=0)) - (chosen - top)
    tl.store(loss_ptr + row, tl.where(label != -100, loss, 0.0))


@triton.jit
def backward_kernel(x_ptr, label_ptr, dy_ptr, dx_ptr, dy_stride, n, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK)
    label = tl.load(label_ptr + row)
    x = tl.load(x_ptr + row * n + cols, mask=cols < n, other=float("-inf")).to(tl.float32)
    e = tl.exp(x - tl.max(x, axis=0))
    dy = tl.where(label != -100, tl.load(dy_ptr + row * dy_stride).to(tl.float32), 0.0)
    tl.store(dx_ptr + row * n + cols, (e / tl.sum(e, axis=0) - tl.where(cols == label, 1.0, 0.0)) * dy, mask=cols < n)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, labels):
        m, n = x.shape
        loss = x.new_empty(m)
        forward_kernel[(m,)](x, labels, loss, n, BLOCK=triton.next_power_of_2(n))
        ctx.save_for_backward(x, labels)
        return loss

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        x, labels = ctx.saved_tensors
        m, n = x.shape
        dx = torch.empty_like(x)
        backward_kernel[(m,)](x, labels, dy, dx, dy.stride(0), n, BLOCK=triton.next_power_of_2(n))
        return dx, None


class ModelNew(nn.Module):
    def forward(self, x, labels):
        assert labels.shape == x.shape[:1] and x.shape[1] <= 8192
        return Op.apply(x.contiguous(), labels.contiguous())


class Model(nn.Module):
    def forward(self, x, labels):
        return F.cross_entropy(x, labels, reduction="none")


tokens = 16
classes = 128


def get_inputs():
    return [torch.randn(tokens, classes), torch.randint(0, classes, (tokens,))]
