"""Runs the reference with the errors that tensor cores and half types give a product."""

import collections
from collections.abc import Callable
from typing import Any

import torch

from warpvet.worker.devices.torch_internals import is_in_backward, is_in_place
from warpvet.worker.model import operations
from warpvet.worker.model.operations import Operation, OperationMode
from warpvet.worker.narrow_floats import is_ordinary_float
from warpvet.worker.reference.footprint import product_terms
from warpvet.worker.reference.variants.sums import LONG_PRODUCT
from warpvet.worker.reference.variants.widening import NARROW_FLOATS

Change = Callable[[torch.Tensor], torch.Tensor]

_TF32_STEP = 2.0**-10
# The root mean square of a rounding's relative error, in epsilons.
_USUAL_ROUNDING = 0.2
# An eighth of the most that 128 such cuts can lose. A longer sum must be carried on in fp32.
_SHORT_TOTAL_ERROR = 2.0**-11


class TensorCores(OperationMode):
    """Narrows the operands of each product, and takes from a long one what truncating its total at each step would."""

    def __init__(self, change: Change, terms_per_step: int) -> None:
        super().__init__()
        self._change = change
        self._terms_per_step = terms_per_step

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        name = operations.name_of(operation)
        positions = (0, 1, 2) if name == "convolution_backward" else operations.PRODUCTS.get(name, ())
        changed = [
            self._change(one) if position in positions and one.dtype == torch.float32 else one
            for position, one in enumerate(args)
        ]
        result = operation(*changed, **kwargs)
        terms = product_terms(name, args) if name in operations.PRODUCTS and not is_in_place(operation) else 0
        if terms <= LONG_PRODUCT or result.dtype not in NARROW_FLOATS:
            return result
        # Each step loses up to a rounding of the total so far, which grows towards the result and wanders on its way.
        totals = _root_of_squared_terms(operation, args, kwargs).div_(2).add_(result.abs().nan_to_num_(0, 0, 0))
        return result.sub_(totals.copysign_(result), alpha=terms / self._terms_per_step * 2.0**-25)


class Tf32Products(TensorCores):
    """A backward may take a normaliser's share from the output, as FlashAttention does in `rowsum(dO * O)`.

    That is rounded otherwise than the terms which it is taken from, so it leaves a rest where they should cancel.
    """

    def __init__(self, change: Change) -> None:
        super().__init__(change, terms_per_step=8)
        # A product's backward makes two, of which one may be a softmax's incoming gradient.
        self._latest: collections.deque[tuple[int, Operation, Any, Any]] = collections.deque(maxlen=2)

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        name, result = operations.name_of(operation), super().run(operation, args, kwargs)
        if not is_in_backward() or not isinstance(result, torch.Tensor) or result.dtype != torch.float32:
            return result
        if name in operations.PRODUCTS and not is_in_place(operation):
            self._latest.append((result.numel(), operation, args, kwargs))
        elif name == "_softmax_backward_data":
            incoming, softmax, axis = args[:3]
            rest = (self._terms_of(incoming) * softmax).norm(dim=axis, keepdim=True).nan_to_num_(0, 0, 0)
            result.addcmul_(softmax, rest, value=_TF32_STEP)
        elif name == "neg":
            # A divisor's gradient starts so.
            result.add_(self._terms_of(result).nan_to_num_(0, 0, 0), alpha=_TF32_STEP)
        return result

    def _terms_of(self, gradient: torch.Tensor) -> torch.Tensor:
        """The size of what was summed to give each element, which may itself be small by luck."""
        terms = gradient.abs()
        for count, *product in self._latest:
            if count == gradient.numel():
                terms = terms.maximum(_root_of_squared_terms(*product).reshape(terms.shape))
        return terms


class RoundedTerms(OperationMode):
    """Adds to a product the error of rounding each of its terms to a half type, as `(a * b).sum()` does."""

    def __init__(self, half: torch.dtype, device: torch.device) -> None:
        super().__init__()
        self._half = half
        self._generator = torch.Generator(device).manual_seed(0)

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        result = operation(*args, **kwargs)
        is_plain = operations.name_of(operation) in operations.PRODUCTS and not is_in_place(operation)
        if not is_plain or result.dtype != self._half or result.device.type != self._generator.device.type:
            return result
        spread = _root_of_squared_terms(operation, args, kwargs).mul_(_USUAL_ROUNDING * torch.finfo(self._half).eps)
        return result.add_(spread.mul_(torch.empty_like(spread).normal_(generator=self._generator)))


class ShortTotals(OperationMode):
    """Adds to a product the error of Hopper's fp8 tensor cores, which cut each term to 14 bits of the total so far."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._generator = torch.Generator(device).manual_seed(0)

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        result = operation(*args, **kwargs)
        is_plain = operations.name_of(operation) in operations.PRODUCTS and not is_in_place(operation)
        if not is_plain or not is_ordinary_float(result) or result.device.type != self._generator.device.type:
            return result
        spread = _root_of_squared_terms(operation, args, kwargs).add_(result.abs().nan_to_num_(0, 0, 0))
        signs = torch.empty_like(spread).normal_(generator=self._generator).sign_()
        return result.add_(spread.mul_(signs), alpha=_SHORT_TOTAL_ERROR)


def _root_of_squared_terms(product: Operation, args: Any, kwargs: Any) -> torch.Tensor:
    squared = [one.float().square() if isinstance(one, torch.Tensor) else one for one in args]
    factors = {key: kwargs[key] ** 2 for key in ("alpha", "beta") if key in kwargs}
    squares: torch.Tensor = product(*squared, **kwargs | factors)
    return squares.abs_().sqrt_().nan_to_num_(0, 0, 0)
