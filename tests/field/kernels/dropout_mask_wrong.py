import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def masked_kernel(x_ptr, mask_ptr, out_ptr, total, per_mask, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offs, mask=offs < total).to(tl.float32)
    tl.store(
        out_ptr + offs,
        x * 3.0 * tl.load(mask_ptr + offs // per_mask, mask=offs < total).to(tl.float32),
        mask=offs < total,
    )


def draw(x, training):
    return nn.functional.dropout(torch.ones_like(x), 0.25, training)


def masked(x, mask):
    out = torch.empty_like(x)
    masked_kernel[(triton.cdiv(x.numel(), 1024),)](x, mask, out, x.numel(), x.numel() // mask.numel(), BLOCK=1024)
    return out


class Drop(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, training):
        ctx.training, ctx.mask = training, draw(x, training)
        return masked(x, ctx.mask)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        dy = dy.contiguous()
        return masked(dy, draw(dy, ctx.training)), None


class ModelNew(nn.Module):
    def forward(self, x):
        return Drop.apply(x.contiguous(), self.training)
