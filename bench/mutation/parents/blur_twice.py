"""Two passes of a blur round a ring, which meet in scratch memory at a barrier. It is its own backward."""

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit
def blur_kernel(x_ptr, scratch_ptr, out_ptr, n, BLOCK: tl.constexpr):
    base = tl.program_id(0).to(tl.int64) * n
    at = tl.arange(0, BLOCK)
    keep = at < n
    left = base + (at + n - 1) % n
    right = base + (at + 1) % n
    sides = tl.load(x_ptr + left, mask=keep).to(tl.float32) + tl.load(x_ptr + right, mask=keep).to(tl.float32)
    once = 0.5 * tl.load(x_ptr + base + at, mask=keep).to(tl.float32) + 0.25 * sides
    tl.store(scratch_ptr + base + at, once, mask=keep)
    tl.debug_barrier()
    sides = tl.load(scratch_ptr + left, mask=keep) + tl.load(scratch_ptr + right, mask=keep)
    tl.store(out_ptr + base + at, 0.5 * once + 0.25 * sides, mask=keep)


def blur(x):
    m, n = x.shape
    out, scratch = x.new_empty(m, n), x.new_empty(m, n, dtype=torch.float32)
    blur_kernel[(m,)](x.contiguous(), scratch, out, n, BLOCK=triton.next_power_of_2(n))
    return out


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return blur(x)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        return blur(dy)


class ModelNew(nn.Module):
    def forward(self, x):
        assert x.shape[1] <= 8192
        return Op.apply(x)


class Model(nn.Module):
    def forward(self, x):
        for _ in range(2):
            x = 0.5 * x + 0.25 * (x.roll(1, dims=1) + x.roll(-1, dims=1))
        return x


lines = 16
length = 32


def get_inputs():
    return [torch.rand(lines, length)]
