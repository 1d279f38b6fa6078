"""The KL divergence of each row, between two tensors of log-probabilities."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn


@triton.jit
def forward_kernel(p_ptr, q_ptr, out_ptr, n, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        p = tl.load(p_ptr + row * n + cols, mask=cols < n, other=0.0).to(tl.float32)
        q = tl.load(q_ptr + row * n + cols, mask=cols < n, other=0.0).to(tl.float32)
        total += tl.exp(q) * (q - p)
    tl.store(out_ptr + row, tl.sum(total, axis=0))


@triton.jit
def backward_kernel(p_ptr, q_ptr, dy_ptr, dp_ptr, dq_ptr, total, n, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    keep = offs < total
    p = tl.load(p_ptr + offs, mask=keep).to(tl.float32)
    q = tl.load(q_ptr + offs, mask=keep).to(tl.float32)
    weight = tl.load(dy_ptr + offs // n, mask=keep).to(tl.float32) * tl.exp(q)
    tl.store(dp_ptr + offs, -weight, mask=keep)
    tl.store(dq_ptr + offs, weight * (q - p + 1.0), mask=keep)


class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, p, q):
        out = p.new_empty(len(p))
        forward_kernel[(len(p),)](p, q, out, p.shape[1], BLOCK=128)
        ctx.save_for_backward(p, q)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        p, q = ctx.saved_tensors
        dp, dq = torch.empty_like(p), torch.empty_like(q)
        backward_kernel[(triton.cdiv(p.numel(), 512),)](p, q, dy.contiguous(), dp, dq, p.numel(), p.shape[1], BLOCK=512)
        return dp, dq if ctx.needs_input_grad[1] else None


class ModelNew(nn.Module):
    def forward(self, p, q):
        assert p.shape == q.shape
        return Op.apply(p.contiguous(), q.contiguous())


class Model(nn.Module):
    def forward(self, p, q):
        return F.kl_div(p, q, reduction="none", log_target=True).sum(dim=1)


tokens = 8
classes = 256


def get_inputs():
    return [torch.randn(tokens, classes).log_softmax(1), torch.randn(tokens, classes).log_softmax(1)]
