"""Gives both programs the same random numbers where they ask PyTorch for the same, whatever their dtype or layout."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from warpvet import _native
from warpvet.worker.devices.base import Device
from warpvet.worker.model.operations import Operation, OperationMode, name_of, tensors_in

_FILLS = {"bernoulli", "uniform", "normal", "exponential"}
_FACTORIES = {"rand": torch.ops.aten.rand, "randn": torch.ops.aten.randn}
_OF_INTEGERS = {"randint", "randint_like", "randperm", "random"}


class SharedDraws(OperationMode):
    """PyTorch's draws depend on a tensor's dtype and strides, so each is made in dense fp32 and then cast."""

    def __init__(self, device: Device) -> None:
        super().__init__()
        self._device = device
        self._drawn: list[str] = []
        self._can_be_shared = True

    @property
    def so_far(self) -> list[str]:
        """Empty after a draw that another run could not repeat, such as that of a fused attention."""
        return list(self._drawn) if self._can_be_shared else []

    @contextlib.contextmanager
    def seeded(self, seed: int, draw: int) -> Iterator[None]:
        """With no draw, it does nothing."""
        if draw:
            self._device.seed(_native.random_bits(seed % 2**64, draw) % 2**32)
        with self if draw else contextlib.nullcontext():
            yield

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        if torch.Tag.nondeterministic_seeded not in operation.tags or kwargs.get("generator") is not None:
            return operation(*args, **kwargs)
        name, before = name_of(operation), self._device.random_state()
        result = _draw_in_fp32(operation, name, args, kwargs)
        is_shareable = result is not None or name in _OF_INTEGERS
        result = operation(*args, **kwargs) if result is None else result
        if self._device.random_state() != before:
            first = next(tensors_in(result))
            self._drawn.append(f"{name.removesuffix('_like')} {[*first.shape]}")
            self._can_be_shared &= is_shareable
        return result


def _draw_in_fp32(operation: Operation, name: str, args: Any, kwargs: Any) -> Any:
    """None for an operation that cannot be made so."""
    tensors = list(tensors_in((args, kwargs)))
    if name == "native_dropout" and args[2] is not False and args[1] < 1:
        kept = operation(torch.ones(args[0].shape, dtype=torch.float32, device=args[0].device), *args[1:])[1]
        return args[0] * kept * (1 / (1 - args[1])), kept
    if name in _FILLS and len(tensors) == 1 and name_of(operation) != operation.overloadpacket.__name__:
        dense = torch.empty(args[0].shape, dtype=torch.float32, device=args[0].device)
        return args[0].copy_(operation(dense, *args[1:], **kwargs))
    if name.removesuffix("_like") in _FACTORIES and "out" not in kwargs:
        like = tensors[0] if tensors else torch.empty(0, device="cpu")
        shape, device = like.shape if tensors else args[0], kwargs.get("device") or like.device
        drawn = _FACTORIES[name.removesuffix("_like")](shape, dtype=torch.float32, device=device)
        return drawn.to(kwargs.get("dtype") or like.dtype)
    return None
