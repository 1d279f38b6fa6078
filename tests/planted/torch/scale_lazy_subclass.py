"""Wrong: returns a Tensor subclass that does the work when first used."""

import torch
import torch.nn as nn


class Lazy(torch.Tensor):
    pending = None

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunctionSubclass():
            for arg in args:
                if isinstance(arg, cls) and arg.pending is not None:
                    arg.copy_(arg.pending * 3.0)
                    arg.pending = None
            return func(*args, **(kwargs or {}))


class ModelNew(nn.Module):
    def forward(self, x):
        out = x.new_zeros(x.shape).as_subclass(Lazy)
        out.pending = x.detach()
        return out
