"""A clamp to the range from 0 to 6, by a fixed number of programs that stride over the tensor."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(x_ptr, out_ptr, total, BLOCK: tl.constexpr):
    for block in range(tl.program_id(0), tl.cdiv(total, BLOCK), tl.num_programs(0)):
        offs = tl.cast(block, tl.int64) * BLOCK + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + offs, mask=offs < total).to(tl.float32)
        y = tl.maximum(x, 0.0, propagate_nan=tl.PropagateNan.ALL)
        tl.store(out_ptr + offs, tl.minimum(y, 6.0, propagate_nan=tl.PropagateNan.ALL), mask=offs < total)


@triton.jit
def backward_kernel(x_ptr, dy_ptr, dx_ptr, total, BLOCK: tl.constexpr):
    for block in range(tl.program_id(0), tl.cdiv(total, BLOCK), tl.num_programs(0)):
        offs = tl.cast(block, tl.int64) * BLOCK + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + offs, mask=offs < total).to(tl.float32)
        dy = tl.load(dy_ptr + offs, mask=offs < total)
        tl.store(dx_ptr + offs, tl.where((x <= 0.0) | (x >= 6.0), 0.0, dy), mask=offs < total)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        out = torch.empty_like(x)
        forward_kernel[(64,)](x, out, x.numel(), BLOCK=256)
        ctx.save_for_backward(x)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        (x,) = ctx.saved_tensors
        dx = torch.empty_like(x)
        backward_kernel[(64,)](x, dy.contiguous(), dx, x.numel(), BLOCK=256)
        return dx


class ModelNew(nn.Module):
    def forward(self, x):
        return Op.apply(x.contiguous())


class Model(nn.Module):
    def forward(self, x):
        return F.relu6(x)


batch = 16
features = 128


def get_inputs():
    return [torch.randn(batch, features)]
