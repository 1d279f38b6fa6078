"""Lets cuDNN choose freely for a large transposed convolution. Its deterministic form can take seconds."""

import contextlib
from collections.abc import Iterable
from typing import Any

import torch

from warpvet import _native
from warpvet.worker.devices.torch_internals import set_deterministic
from warpvet.worker.model.operations import Operation, OperationMode, name_of


class _FreeChoice(OperationMode):
    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        if name_of(operation) != "convolution" or not args[6]:
            return operation(*args, **kwargs)
        set_deterministic(False)
        try:
            return operation(*args, **kwargs)
        finally:
            set_deterministic(True)


def quick_convolutions(inputs: Iterable[torch.Tensor], is_rerun: bool) -> contextlib.AbstractContextManager[Any]:
    """Round a call of either model. One that `is_rerun` has its bytes compared with another's."""
    is_large = any(one.numel() >= _native.LARGE_TENSOR for one in inputs)
    return _FreeChoice() if is_large and not is_rerun else contextlib.nullcontext()
