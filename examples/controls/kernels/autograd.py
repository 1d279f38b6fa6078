"""Joins a forward and a backward. `forward(*inputs)` gives y and some tensors, and `backward(dy, *those)` gradients."""

import torch


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx, forward, backward, *inputs):
        y, saved = forward(*inputs)
        ctx.backward_of_it = backward
        ctx.save_for_backward(*saved)
        return y.to(inputs[0].dtype)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        return None, None, *ctx.backward_of_it(dy.contiguous(), *ctx.saved_tensors)


def differentiable(forward, backward, inputs):
    return Function.apply(forward, backward, *inputs)


def with_gradients(forward, backward, inputs, dy):
    """y, and its gradient for each input. Only y can be differentiated."""
    if dy.shape != inputs[0].shape:
        raise ValueError(f"dy must have shape {list(inputs[0].shape)}, and has {list(dy.shape)}")
    with torch.no_grad():
        y, saved = forward(*inputs)
        gradients = backward(dy.contiguous(), *saved)
    y = differentiable(forward, backward, inputs) if torch.is_grad_enabled() else y
    return [one.to(dy.dtype) for one in (y, *gradients)]
