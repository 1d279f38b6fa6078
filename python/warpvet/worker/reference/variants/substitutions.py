"""Runs the reference with a known stand-in for a function. A kernel that comes out alike made the same choice."""

import math
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from warpvet.worker.model import operations
from warpvet.worker.model.operations import Operation, OperationMode, tensors_in

# What ex2.approx, lg2.approx and sin.approx may be off by, and what tanh.approx may.
_INSTRUCTION_ERROR = 2.0**-22
_TANH_ERROR = 2.0**-11
_ROUNDING = 2.0**-24
# A share of the result. With no bound, huge scores would excuse any answer.
_LARGEST_SHIFT_ERROR = 1 / 8
# Their plain formulas, such as log(1 + exp(x)), cancel against one. So their error does not shrink with the result.
_CANCELLING = set(
    """expm1 log log2 log10 log1p erf erfc tanh sinh logit softplus elu celu selu log_sigmoid_forward log_sigmoid
    _log_softmax logsumexp logcumsumexp logaddexp binary_cross_entropy binary_cross_entropy_with_logits sin cos
    tan""".split()
)
# These multiply such a function by their argument, or reduce that argument's range.
_GROWING = {"gelu", "mish", "sin", "cos", "tan"}
_THROUGH_TANH = {"tanh", "sigmoid", "gelu", "silu", "mish", "glu"}
# Fewer different ties could all fall one way by the chance of a rounding.
_LEAST_TIES = 4


class NotApplicable(Exception):
    pass


class ApproximateFunctions(OperationMode):
    def __init__(self, of_tanh: bool, is_biased: bool, device: torch.device) -> None:
        super().__init__()
        self._of_tanh, self._is_biased = of_tanh, is_biased
        self._generator = torch.Generator(device).manual_seed(0)

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        name = operations.name_of(operation)
        function = name.removesuffix("_backward")
        if not operations.is_transcendental(function) and function not in _CANCELLING:
            return operation(*args, **kwargs)
        # A backward's first argument is the incoming gradient, which scales its error.
        taken = [tensor.abs() for tensor in tensors_in(args)]
        factor = taken.pop(0) if function != name else 1
        result = operation(*args, **kwargs)
        value = next(tensors_in(result))
        if not value.is_floating_point() or value.device.type != self._generator.device.type:
            return result
        argument = taken[0] if taken and taken[0].shape == value.shape else 0
        factor = factor if isinstance(factor, int) or factor.shape == value.shape else 1
        error = _INSTRUCTION_ERROR * (
            value.abs() + factor * ((function in _CANCELLING) + argument * (function in _GROWING))
        )
        if name in ("_softmax", "_safe_softmax"):
            # The shift may be fused with a product in one pass and not in the next. A row then does not add up to one.
            error = error + (_ROUNDING * taken[0]).clamp(max=_LARGEST_SHIFT_ERROR) * value
        if self._of_tanh and function in _THROUGH_TANH:
            multiplier = 1 if function in ("sigmoid", "tanh") or function != name else argument
            error = error + _TANH_ERROR * (value.abs() if name == "tanh" else factor * multiplier)
        if not self._is_biased:
            error = error * torch.empty_like(value).normal_(generator=self._generator).sign_()
        value.add_(error.nan_to_num(0, 0, 0))
        return result


class OtherGelu(TorchFunctionMode):
    """It stands above autograd, so the backward takes the same form."""

    def __init__(self, form: str) -> None:
        super().__init__()
        self._form = form

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.gelu and args:
            return args[0] * self._distribution(args[0])
        if func in (torch.erf, torch.Tensor.erf, torch.special.erf) and len(args) == 1 and not kwargs:
            return 2 * self._distribution(args[0] * math.sqrt(2)) - 1
        return func(*args, **kwargs or {})

    def _distribution(self, x: torch.Tensor) -> torch.Tensor:
        if self._form == "sigmoid":
            return torch.sigmoid(1.702 * x)
        if self._form == "tanh":
            return (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
        return (1 + torch.erf(x / math.sqrt(2))) / 2


class OtherTies(OperationMode):
    """A tie is a half that is rounded, or a whole number whose floor is taken, as in floor(x + 0.5)."""

    def __init__(self, rule: str) -> None:
        super().__init__()
        self._rule = rule
        self._ties: set[float] = set()

    def require_ties(self) -> None:
        if len(self._ties) < _LEAST_TIES:
            raise NotApplicable("too few values are ties")

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        name = operations.name_of(operation)
        if name not in operations.TO_WHOLE_NUMBERS or kwargs or not args[0].is_floating_point():
            return operation(*args, **kwargs)
        half = args[0] - 0.5 * (name == "floor")
        below = half.floor()
        is_tie = half - below == 0.5
        self._ties.update(half[is_tie].abs().unique()[:_LEAST_TIES].tolist())
        goes_up = {"away": half > 0, "inward": half < 0, "even": below % 2 == 1, "up": is_tie, "down": ~is_tie}
        result = operation(*args, **kwargs)
        return result.copy_(torch.where(is_tie, below + goes_up[self._rule], result))
