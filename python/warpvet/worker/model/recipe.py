"""What the candidate is told of a problem: how to build a model and how to call it. It holds no result."""

import dataclasses
import io
from collections.abc import Sequence
from typing import Any, Literal

import cloudpickle
import torch

from warpvet.worker.devices.jobs import is_native
from warpvet.worker.devices.torch_internals import tree_map_only
from warpvet.worker.model.objects import close_objects
from warpvet.worker.narrow_floats import is_narrow, reduce_narrow, restored


@dataclasses.dataclass(frozen=True)
class Placeholder:
    """Where a tensor goes among the arguments."""

    index: int
    shape: tuple[int, ...]
    # Set if the tensor travels as another type, as a complex or an fp8 one does.
    dtype: torch.dtype | None = None
    # Its axes from the slowest in memory to the fastest, if it is not contiguous.
    order: tuple[int, ...] | None = None
    differentiable: bool = True
    # What the contract says must be kept when it is given other values.
    keeps: Literal["nothing", "range", "values"] = "nothing"


@dataclasses.dataclass
class Recipe:
    # Pickled, so that each model gets a copy of its own.
    init_arguments: bytes
    slow_to_build: bool
    arguments: list[Any]
    constants: dict[str, Any]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        return reduce_narrow(value) or super().reducer_override(value)


def pickled(init_arguments: Any) -> bytes:
    _Pickler(file := io.BytesIO()).dump(init_arguments)
    return file.getvalue()


def take_tensors(arguments: list[Any]) -> tuple[list[Any], list[torch.Tensor]]:
    tensors: list[torch.Tensor] = []

    def take(tensor: torch.Tensor) -> Placeholder:
        tensors.append(tensor)
        order = tuple(sorted(range(tensor.dim()), key=lambda axis: -tensor.stride()[axis]))
        permuted = not tensor.is_contiguous() and tensor.permute(order).is_contiguous() and not tensor.is_complex()
        return Placeholder(
            len(tensors) - 1,
            tuple(tensor.shape),
            None if is_native(tensor.dtype) else tensor.dtype,
            order if permuted else None,
        )

    return tree_map_only(torch.Tensor, take, arguments), tensors


def put_tensors(arguments: list[Any], tensors: Sequence[torch.Tensor]) -> list[Any]:
    def put(placeholder: Placeholder) -> torch.Tensor:
        tensor = tensors[placeholder.index]
        if placeholder.dtype is None or tensor.dtype == placeholder.dtype:
            return tensor
        if is_narrow(placeholder.dtype):
            return restored(tensor, placeholder.dtype)
        return (
            torch.view_as_complex(tensor.contiguous()) if placeholder.dtype.is_complex else tensor.to(placeholder.dtype)
        )

    return list(close_objects(tree_map_only(Placeholder, put, arguments)))


def placeholders_in(arguments: Any) -> list[Placeholder]:
    placeholders: list[Placeholder] = []
    tree_map_only(Placeholder, placeholders.append, arguments)
    return placeholders


def label_tensors(arguments: list[Any], names: Sequence[str]) -> list[str]:
    """A name for each Placeholder, in order."""
    labels = []
    for position, argument in enumerate(arguments):
        name = names[position] if position < len(names) else f"arg{position}"
        placeholders = placeholders_in(argument)
        labels += (
            [name] if isinstance(argument, Placeholder) else [f"{name}[{index}]" for index in range(len(placeholders))]
        )
    return labels
