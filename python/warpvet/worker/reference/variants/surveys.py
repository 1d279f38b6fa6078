"""Finds the reference's largest intermediate, which tells whether a probe is near an overflow."""

import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from warpvet.worker.devices.torch_internals import is_in_place
from warpvet.worker.model import operations
from warpvet.worker.model.operations import Operation, OperationMode, tensors_in
from warpvet.worker.narrow_floats import is_narrow, is_ordinary_float
from warpvet.worker.reference import quantisers
from warpvet.worker.reference.variants.widening import Widened

_WIDE_FLOATS = (torch.float32, torch.float64)
_LARGEST_HALF = torch.finfo(torch.float16).max
_LARGEST_DOUBLE = torch.finfo(torch.float64).max
# An infinity that one of these makes of finite numbers may be their true value, and no overflow.
_WITH_POLES = (
    "div",
    "log",
    "recipr",
    "rsqrt",
    "pow",
    "tan",
    "erfinv",
    "gamma",
    "_cross_entropy",
    "_loss_forward",
    "norm",
)


class Survey(OperationMode):
    """Its figures stay on the device, since each wait would cost a turn on a shared GPU."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._zero = self._peak = torch.zeros((), dtype=torch.float64, device=device)
        self._widened = Widened()

    @property
    def peak(self) -> float:
        return float(self._peak)

    def _note(self, value: torch.Tensor) -> None:
        self._peak = self._peak.maximum(value)

    def _note_overflowing_cast(self, operation: Operation, args: Any, kwargs: Any) -> None:
        if quantisers.overflows(operation, args, kwargs):
            self._note(self._zero + _LARGEST_DOUBLE)

    def _largest(self, values: Iterable[torch.Tensor]) -> torch.Tensor:
        return functools.reduce(torch.maximum, (value.to(self._zero) for value in values), self._zero)

    def _magnitude(self, tree: Any) -> torch.Tensor:
        """Of its largest finite element."""
        floats = (one for one in tensors_in(tree) if is_ordinary_float(one) and one.numel() > 0)
        return self._largest(one.detach().nan_to_num(0, 0, 0).abs_().max() for one in floats)

    def _is_finite(self, args: Any) -> torch.Tensor:
        """One or zero, as is the next."""
        if not all(math.isfinite(one) for one in args if isinstance(one, float)):
            return self._zero
        return 1 - self._largest(~one.isfinite().all() for one in _floats_in(args))

    def _holds_inf(self, result: Any) -> torch.Tensor:
        return self._largest(one.isinf().any() for one in _floats_in(result))


class WidePeak(Survey):
    """Runs the reference in fp64."""

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        is_rounded = operations.rounds(operation, args)
        # An infinity in the result can then only have come from a value too large even for fp64.
        was_finite = self._is_finite(args) if is_rounded and not _has_pole(operation) else None
        result = self._widened.run(operation, args, kwargs)
        if is_rounded:
            made = self._magnitude(result)
            # What comes in already huge is a mask, such as the lowest float, and not an intermediate.
            self._note(made if is_in_place(operation) else made * (made > 1.01 * self._magnitude(args)))
        if was_finite is not None:
            self._note(was_finite * self._holds_inf(result) * _LARGEST_DOUBLE)
        self._note_overflowing_cast(operation, args, kwargs)
        return result


class HalfPeak(Survey):
    """Runs the reference in fp16. An intermediate that it holds in fp32 counts by its share of that type's range."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self._wide_peak = self._zero

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        if operation.is_view or operations.takes_only_a_shape(operations.name_of(operation)):
            return operation(*args, **kwargs)
        is_rounded, taken, was_finite = operations.rounds(operation, args), self._magnitude(args), self._is_finite(args)
        result = exact = operation(*args, **kwargs)
        if is_rounded and was_finite * self._holds_inf(result):
            # One that works in place has lost its operand, and is taken to have overflowed.
            exact = result if is_in_place(operation) else self._widened.run(operation, args, kwargs)
            if exact is result or not _has_pole(operation):
                self._note(self._holds_inf(exact) * _LARGEST_DOUBLE)
        self._note_overflowing_cast(operation, args, kwargs)
        for held, made in zip(tensors_in(result), map(self._magnitude, tensors_in(exact)), strict=True):
            if not is_ordinary_float(held):
                continue
            has_grown = ((made > 1.01 * taken) | is_in_place(operation)) & is_rounded
            self._note(has_grown * made * (_LARGEST_HALF / torch.finfo(held.dtype).max))
            if held.dtype != torch.float16:
                self._wide_peak = self._wide_peak.maximum(has_grown * made)
            elif any(one.dtype in _WIDE_FLOATS for one in tensors_in(args)):
                # A cast brings a wide intermediate into fp16's range.
                self._note(~has_grown * taken.minimum(self._wide_peak))
        return result


def _has_pole(operation: Operation) -> bool:
    return any(part in operations.name_of(operation) for part in _WITH_POLES)


def _floats_in(tree: Any) -> Iterator[torch.Tensor]:
    return (tensor for tensor in tensors_in(tree) if not is_narrow(tensor.dtype))
