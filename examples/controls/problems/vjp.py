"""Makes a backward into a problem. Its gradients are then outputs, so every gate judges them, and not CMP-02 alone."""

import torch


def with_gradients(function, inputs, dy):
    """The result, and its gradient for each input, computed in fp32. Only the result can be differentiated."""
    wide = [one.float() for one in inputs]
    with torch.enable_grad():
        leaves = [one.detach().requires_grad_() for one in wide]
        y = function(*leaves)
        gradients = torch.autograd.grad(y, leaves, dy.detach().float())
    y = function(*wide) if torch.is_grad_enabled() else y.detach()
    return [one.to(dy.dtype) for one in (y, *gradients)]
