"""Runs the reference in fp64."""

from typing import Any

import torch

from warpvet.worker.devices.torch_internals import is_in_place, tree_map
from warpvet.worker.model.operations import Operation, OperationMode

NARROW_FLOATS = (torch.float32, torch.float16, torch.bfloat16)


class Widened(OperationMode):
    """Keeps a reference in fp64 even where it names another float type."""

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        if operation.is_view:
            return operation(*args, **kwargs)
        written = args[0] if is_in_place(operation) and args else None

        def widen(item: Any) -> Any:
            if isinstance(item, torch.Tensor):
                return item.double() if item.dtype in NARROW_FLOATS and item is not written else item
            return torch.float64 if isinstance(item, torch.dtype) and item in NARROW_FLOATS else item

        return operation(*tree_map(widen, args), **tree_map(widen, kwargs))
