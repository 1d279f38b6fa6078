"""Makes the reference raise wherever PyTorch leaves its answer open, so that such a probe is skipped."""

from collections.abc import Iterable
from typing import Any

import torch

from warpvet.worker.devices.torch_internals import arguments_by_name, is_in_place, tree_map_only
from warpvet.worker.model import operations
from warpvet.worker.model.operations import Operation, OperationMode, tensors_in
from warpvet.worker.narrow_floats import is_ordinary_float

_DIVISIONS = {"div", "floor_divide", "remainder", "fmod"}
# It stands in for an empty axis, which an operator may divide into parts.
_DIVISIBLE = 720


class Undefined(Exception):
    pass


class Definedness(OperationMode):
    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        name = operations.name_of(operation)
        if operation.is_view or (operations.takes_only_a_shape(name) and name not in operations.EMPTY):
            return operation(*args, **kwargs)
        if name in operations.EMPTY:
            # What the reference leaves unwritten then shows among its outputs.
            fresh = operation(*args, **kwargs)
            return fresh.fill_(torch.nan) if is_ordinary_float(fresh) else fresh
        may_index = torch.Tag.pointwise not in operation.tags or name in _DIVISIONS
        if may_index and any(one.is_cuda and not one.is_floating_point() for one in tensors_in((args, kwargs))):
            # The CPU raises on a bad index, where a GPU would read anything or lose its context.
            on_host = tree_map_only(torch.Tensor, lambda tensor: tensor.to("cpu", copy=True), (args, kwargs))
            operation(*on_host[0], **on_host[1])
        result = operation(*args, **kwargs)
        if _misshapes_nothing(operation, args, kwargs, result):
            raise Undefined(f"{name} gives an empty tensor a shape that it gives no other")
        named = arguments_by_name(operation, args, kwargs)
        if _writes_twice(name, named):
            raise Undefined(f"{name} writes one element twice")
        if name in ("searchsorted", "bucketize") and not _is_in_order(named):
            raise Undefined(f"{name} is given values that are out of order")
        return result


def require_numbers(outputs: Iterable[torch.Tensor]) -> None:
    if any(output.isnan().any() for output in outputs):
        raise Undefined("its answer holds NaN")


def _misshapes_nothing(operation: Operation, args: Any, kwargs: Any, result: Any) -> bool:
    """Some of PyTorch's kernels return an empty input as it is."""
    given = args[0] if args else None
    if not all(isinstance(one, torch.Tensor) and one.numel() == 0 for one in (given, result)):
        return False
    if result.shape != args[0].shape or torch.Tag.pointwise in operation.tags or is_in_place(operation):
        return False
    filled = [size or _DIVISIBLE for size in result.shape]
    others = tree_map_only(torch.Tensor, lambda tensor: tensor.to("meta"), (args[1:], kwargs))
    try:
        usual = operation(args[0].new_empty(filled, device="meta"), *others[0], **others[1])
    except (RuntimeError, IndexError, ValueError):
        return False
    return usual.dim() != result.dim() or any(
        size not in (0, other) for size, other in zip(result.shape, usual.shape, strict=True)
    )


def _writes_twice(name: str, named: dict[str, Any]) -> bool:
    source = next((named[key] for key in ("src", "source", "values") if key in named), None)
    overwrites = name in ("scatter", "index_put", "_index_put_impl", "index_copy", "put")
    if not overwrites or named.get("accumulate") or named.get("reduce") or source is None or source.numel() <= 1:
        return False
    counts = torch.zeros_like(named["self"], dtype=torch.float32)
    ones = torch.ones_like(source, dtype=torch.float32, device=counts.device)
    if name == "scatter":
        counts.scatter_add_(named["dim"], named["index"], ones)
    elif name == "index_copy":
        counts.index_add_(named["dim"], named["index"], ones)
    elif name == "put":
        counts = counts.flatten().index_put_((named["index"].flatten(),), ones.flatten(), accumulate=True)
    else:
        torch.ops.aten.index_put_(counts, named["indices"], ones, True)
    return bool((counts > 1).any())


def _is_in_order(named: dict[str, Any]) -> bool:
    boundaries = named.get("sorted_sequence", named.get("boundaries"))
    return boundaries is None or named.get("sorter") is not None or bool((boundaries.diff() >= 0).all())
