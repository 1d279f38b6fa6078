import math
from typing import Any

import torch

from warpvet.worker.devices.torch_internals import is_in_place
from warpvet.worker.model import operations
from warpvet.worker.model.operations import Operation, OperationMode, tensors_in
from warpvet.worker.reference.quantisers import quantised_to

# A recurrence written as a Python loop shows all that it has to show long before it ends.
_MOST_OPERATIONS = 1500
_SHAPE_KEEPING = {"add", "mul", "relu", "hardtanh", "gelu", "silu", "sigmoid", "tanh"}


class SeenEnough(Exception):
    pass


class CostCounter(OperationMode):
    """Measures a run of the reference, usually on the meta device."""

    def __init__(self) -> None:
        super().__init__()
        self.operations = self.largest = self.work = self.reduction = self.output = 0
        self.arithmetic = self.transcendental = self.products = self.sorts = self.quantises = False
        self.filters: list[torch.Tensor] = []

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        if operation.is_view:
            return operation(*args, **kwargs)
        name = operations.name_of(operation)
        result = _foresee(operation, name, args, kwargs)
        if result is None:
            result = operation(*args, **kwargs)
        self.operations += 1
        sizes = [tensor.numel() for tensor in tensors_in(result)]
        self.largest = max([self.largest, *sizes])
        self.arithmetic |= operations.rounds(operation, args)
        self.transcendental |= operations.is_transcendental(name)
        self.products |= operations.is_library_product(name)
        self.quantises |= name in operations.TO_WHOLE_NUMBERS or quantised_to(operation, args, kwargs) is not None
        self.sorts |= operations.leaves_ties_open(operation, kwargs)
        if name in operations.PRODUCTS:
            terms = product_terms(name, args)
            self.reduction = max(self.reduction, terms)
            self.work += terms * sizes[0]
            if "convolution" in name:
                # Only the meta device lets these pass.
                if args[6] and args[0].size(1) != args[1].size(0):
                    raise RuntimeError("a transposed convolution's input has other channels than its weight")
                if sizes[0] == 0 and args[0].numel() > 0 and args[1].numel() > 0:
                    raise RuntimeError("a convolution's window is larger than its input")
                self.filters.append(args[1])
        elif name in operations.SUMS and args[0].dim() > 0:
            self.reduction = max(self.reduction, _sum_terms(name, args, sizes))
        if self.operations >= _MOST_OPERATIONS:
            raise SeenEnough
        return result


def _foresee(operation: Operation, name: str, args: Any, kwargs: Any) -> Any:
    """The meta result of a deep network's commonest operations, which PyTorch takes milliseconds to work out."""
    first = args[0] if args else None
    if not isinstance(first, torch.Tensor) or not first.is_meta or "out" in kwargs:
        return None
    others = list(tensors_in(args[1:]))
    if name == "native_batch_norm" and all(other.shape == first.shape[1:2] for other in others):
        return _like(first), first.new_empty(first.size(1)), first.new_empty(first.size(1))
    counter = name == "add" and is_in_place(operation)
    alike = all((other.shape, other.dtype) == (first.shape, first.dtype) for other in others)
    if name in _SHAPE_KEEPING and alike and (first.is_floating_point() or counter):
        return first if is_in_place(operation) else _like(first)
    return None


def _like(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.new_empty(tensor.shape) if tensor.is_contiguous() else torch.empty_like(tensor)


def product_terms(name: str, args: Any) -> int:
    left, right = (args[position] for position in operations.PRODUCTS[name])
    if "convolution" not in name:
        return int(left.size(-1))
    transposed, groups = args[6], args[8]
    return int((right.size(0) // groups if transposed else right.size(1)) * math.prod(right.shape[2:]))


def _sum_terms(name: str, args: Any, result_sizes: list[int]) -> int:
    if name.endswith(("softmax", "cumsum", "cumsumexp")):
        return int(args[0].size(args[1]))
    # A norm also returns its statistics, which are its smallest result.
    return int(args[0].numel() // min((size for size in result_sizes if size > 0), default=1))
