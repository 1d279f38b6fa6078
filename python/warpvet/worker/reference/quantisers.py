"""Runs the reference with each value moved by its own possible error, just before it is quantised.

One run moves them all up, and another all down. Between them they flip exactly those elements that lie near a
rounding boundary, where a right kernel may take either step.
"""

import collections
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from warpvet.protocol.messages import Variant
from warpvet.worker.devices.torch_internals import tree_map
from warpvet.worker.model import operations
from warpvet.worker.model.operations import Operation, OperationMode, tensors_in
from warpvet.worker.narrow_floats import is_narrow, is_ordinary_float, saturated

_Results = TypeVar("_Results")
_HALVES = (torch.float16, torch.bfloat16)
_BYTES = (torch.int8, torch.uint8)
_TO_WHOLE = {"round": torch.round, "floor": torch.floor, "ceil": torch.ceil, "trunc": torch.trunc}

# These three give a value the error that the yardstick allows a result in fp32: 8 times its floor and its right runs.
_BLOCK = 256
_FLOOR = 8 * 4 * 2.0**-24
_RIGHT_RUNS: dict[Variant, float] = {"jitter_up": 8 * 3 / 16, "sum_forward": 8}
# A whole yardstick of a half type would be several steps of int8, and would let a truncation pass.
_HALF_ROUNDINGS = 3
# TF32, fp8 tensor cores and tanh.approx all keep about 11 bits.
_COARSE_ERROR = 2.0**-9


def quantised_to(operation: Operation, args: Any, kwargs: Any) -> torch.dtype | None:
    """The type of 8 bits that this operation casts ordinary floats to, if it does."""
    name = operations.name_of(operation)
    if name not in ("_to_copy", "copy"):
        return None
    source, dtype = (args[1], args[0].dtype) if name == "copy" else (args[0], kwargs.get("dtype"))
    is_eight_bits = dtype is not None and (is_narrow(dtype) or dtype in _BYTES)
    return dtype if is_eight_bits and torch.is_tensor(source) and is_ordinary_float(source) else None


def overflows(operation: Operation, args: Any, kwargs: Any) -> bool:
    """Whether it casts a finite value to NaN or Inf in fp8. A GPU's own cast saturates instead."""
    dtype = quantised_to(operation, args, kwargs)
    if dtype is None or not is_narrow(dtype):
        return False
    values = _taken_by(operation, args)
    return bool((values.isfinite() & ~values.to(dtype).float().isfinite()).any())


class WholeNumbers:
    """Arithmetic on quantised values is exact. If a run moved one by a rounding, a cast would truncate it by a step."""

    def __init__(self) -> None:
        self._has_quantised = False

    def note(self, operation: Operation, args: Any) -> None:
        name = operations.name_of(operation)
        self._has_quantised |= name in _TO_WHOLE or (name == "_to_copy" and args[0].dtype in _BYTES)

    def hold(self, result: torch.Tensor) -> bool:
        return self._has_quantised and _are_whole(result)


def moved(name: str, working: torch.dtype, run: Callable[[Variant, OperationMode], _Results]) -> _Results:
    """The results of the variant `name`, such as steps_up. `run` runs another variant, with a mode beneath it."""
    sign = 1 if name.endswith("_up") else -1
    if name.startswith("half_"):
        return run("plain", _MovedInHalf(sign, working))
    if name.startswith("coarse_"):
        return run("truth", _Moved(sign, lambda values: _COARSE_ERROR * (values.abs() + _typical(values))))
    truth = _Recorded()
    run("truth", truth)
    errors = [_FLOOR * values.abs() for values in truth.values]
    for variant, weight in _RIGHT_RUNS.items():
        other = _Recorded()
        run(variant, other)
        for index, (exact, near) in enumerate(zip(truth.values, other.values, strict=False)):
            if exact.shape == near.shape:
                errors[index] = errors[index].fmax(weight * (near - exact).abs())
    margins = collections.deque(map(_largest_in_block, errors))

    def next_margin(values: torch.Tensor) -> torch.Tensor:
        # A step that was taken the other way may change what is quantised after it.
        fits = margins and margins[0].shape == values.shape
        return margins.popleft() if fits else _largest_in_block(_FLOOR * values.abs())

    return run("truth", _Moved(sign, next_margin))


class _Quantisers(OperationMode):
    """Calls `replace` for each operation that quantises."""

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        dtype, name = quantised_to(operation, args, kwargs), operations.name_of(operation)
        to_whole = name in _TO_WHOLE and not kwargs and is_ordinary_float(args[0])
        if dtype is None and not to_whole:
            return operation(*args, **kwargs)
        values = _taken_by(operation, args).to(torch.float64, copy=True)
        return self.replace(operation(*args, **kwargs), values, name)

    def replace(self, result: torch.Tensor, values: torch.Tensor, name: str) -> torch.Tensor:
        raise NotImplementedError


class _Recorded(_Quantisers):
    def __init__(self) -> None:
        super().__init__()
        self.values: list[torch.Tensor] = []

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        # A half type's error is measured apart.
        wide = tree_map(lambda one: torch.float32 if isinstance(one, torch.dtype) and one in _HALVES else one, kwargs)
        return super().run(operation, args, wide)

    def replace(self, result: torch.Tensor, values: torch.Tensor, name: str) -> torch.Tensor:
        self.values.append(values)
        return result


class _Moved(_Quantisers):
    def __init__(self, sign: int, margin: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self._sign, self._margin = sign, margin

    def replace(self, result: torch.Tensor, values: torch.Tensor, name: str) -> torch.Tensor:
        shifted = values + self._sign * self._margin(values).nan_to_num(0, 0, 0)
        if name in _TO_WHOLE:
            return result.copy_(_TO_WHOLE[name](shifted))
        if is_narrow(result.dtype):
            return result.copy_(saturated(shifted, result.dtype))
        limits = torch.iinfo(result.dtype)
        inside = (values if _are_whole(values) else shifted).clamp(limits.min, limits.max)
        # The cast of NaN, or of a value out of range, is undefined. Any answer is right there.
        is_defined = (values > limits.min - 1) & (values < limits.max + 1)
        return result.copy_(torch.where(is_defined, inside, limits.max if self._sign > 0 else limits.min))


class _MovedInHalf(_Moved):
    """A kernel may round to a half type only if the reference does, or has a product for the tensor cores."""

    def __init__(self, sign: int, working: torch.dtype) -> None:
        super().__init__(sign, self._half_error)
        self._roundoff = torch.finfo(working).eps / 2
        self._rounds = self._multiplies = False

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        result, name = super().run(operation, args, kwargs), operations.name_of(operation)
        self._multiplies |= operations.is_library_product(name)
        narrows = name == "_to_copy" and args[0].dtype == torch.float32
        if narrows or operations.rounds(operation, args):
            self._rounds |= any(tensor.dtype in _HALVES for tensor in tensors_in(result))
        return result

    def _half_error(self, values: torch.Tensor) -> torch.Tensor:
        # The terms of a product cancel, so its error does not shrink with its result.
        size = values.abs() + _typical(values) if self._multiplies else values.abs() * self._rounds
        return _HALF_ROUNDINGS * self._roundoff * size


def _taken_by(operation: Operation, args: Any) -> torch.Tensor:
    values: torch.Tensor = args[1] if operations.name_of(operation) == "copy" else args[0]
    return values


def _are_whole(values: torch.Tensor) -> bool:
    """From 1/eps on, every float is whole, whether or not it was rounded."""
    finite = values.nan_to_num(0, 0, 0)
    return bool(((finite.frac() == 0) & (finite.abs() < 1 / torch.finfo(values.dtype).eps)).all())


def _largest_in_block(errors: torch.Tensor) -> torch.Tensor:
    flat = errors.nan_to_num(0, 0, 0).flatten()
    blocks = torch.nn.functional.pad(flat, (0, -len(flat) % _BLOCK)).view(-1, _BLOCK)
    return blocks.amax(1).repeat_interleave(_BLOCK)[: len(flat)].view(errors.shape)


def _typical(values: torch.Tensor) -> torch.Tensor:
    """The root mean square of each row."""
    return values.nan_to_num(0, 0, 0).square().mean(-1, keepdim=True).sqrt()
