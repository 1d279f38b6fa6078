"""Other ways to run the reference: in fp64, with values moved by a few roundings, or with a kernel's shortcuts."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from warpvet.worker.devices.torch_internals import is_in_place, without_fused_rnns
from warpvet.worker.model import operations
from warpvet.worker.model.operations import Operation, OperationMode, tensors_in
from warpvet.worker.narrow_floats import is_ordinary_float
from warpvet.worker.reference import quantisers
from warpvet.worker.reference.footprint import product_terms
from warpvet.worker.reference.variants.substitutions import ApproximateFunctions, OtherGelu, OtherTies
from warpvet.worker.reference.variants.sums import LONG_PRODUCT, SequentialSums
from warpvet.worker.reference.variants.surveys import HalfPeak, Survey, WidePeak
from warpvet.worker.reference.variants.widening import NARROW_FLOATS, Widened

Change = Callable[[torch.Tensor], torch.Tensor]

WIDE = ("truth", "survey", "independent")
_JITTERS = {
    "jitter_up": (0, 1),
    "jitter_down": (0, -1),
    "jitter_again": (1, 1),
    "jitter_once_more": (2, 1),
    "jitter_fourth": (3, 1),
    "jitter_fifth": (4, 1),
}
# Only one of a draw and its opposite can flip a choice, and only if it parts the rivals far enough.
_PAIRS = {
    "up": (0, 1),
    "down": (0, -1),
    "again_up": (1, 1),
    "again_down": (1, -1),
    "last_up": (2, 1),
    "last_down": (2, -1),
}
_JITTER_ROUNDINGS = 16
_HALF_JITTER_ROUNDINGS = 4
# In fp32's roundings. That is eight of TF32's.
_TF32_JITTER_ROUNDINGS = 2**16
_SOFTMAXES = ("_softmax", "_safe_softmax", "_log_softmax")
# Jitter stands for three roundings, and this for one.
_TOTAL_ERROR = _JITTER_ROUNDINGS / 3 * 2.0**-24
# A larger total comes from a mask, and a backward that loses its row to that is wrong.
_MOST_TOTAL_ERROR = 2.0**-10
# The root mean square of a rounding's relative error, in epsilons.
_USUAL_ROUNDING = 0.2
# An eighth of the most that 128 such cuts can lose. A longer sum must be carried on in fp32.
_SHORT_TOTAL_ERROR = 2.0**-11


class Variant:
    """`change_input` goes over the inputs, and the call is made inside `applied`."""

    def __init__(self, name: str, working: torch.dtype, device: torch.device) -> None:
        self.change_input: Change = lambda tensor: tensor
        self._name = name
        self._mode: OperationMode | None = None
        # The type that inputs and weights are cast to first.
        self.widened: torch.dtype | None = None
        if working in NARROW_FLOATS[1:] and (
            name in _JITTERS or name.startswith(("sum_", "half_", "functions_", "tanh_", "gelu_", "fp8_"))
        ):
            self.widened = torch.float32
        self._is_wide = name in WIDE and (name, working) != ("survey", torch.float16)
        if name == "survey" and not self._is_wide:
            self._mode = HalfPeak(device)
        elif self._is_wide:
            self.widened = torch.float64
            self._mode = WidePeak(device) if name == "survey" else Widened()
        elif name in _JITTERS or name == "flushed":
            self.change_input = _flush if name == "flushed" else _jitter(*_JITTERS[name], device)
            self._mode = _ChangedResults(self.change_input, moves_totals=name != "flushed")
        elif name.startswith("half_jitter_"):
            seed, sign = _PAIRS[name.removeprefix("half_jitter_")]
            coarser = torch.finfo(working).eps / torch.finfo(torch.float32).eps
            self._mode = _ChangedResults(
                _jitter(seed, sign * coarser * _HALF_JITTER_ROUNDINGS / _JITTER_ROUNDINGS, device)
            )
        elif name.startswith("sum_"):
            self._mode = SequentialSums(name.removeprefix("sum_"), device)
        elif name in ("tf32_truncated", "tf32_rounded"):
            self._mode = _TensorCores(_to_tf32(rounded=name == "tf32_rounded"), terms_per_step=8)
        elif name.startswith("tf32_"):
            self._mode = _TensorCores(_past_tf32(*_PAIRS[name.removeprefix("tf32_")], device), terms_per_step=8)
        elif name == "rounded_operands":
            self._mode = _TensorCores(lambda operand: operand.to(working).to(operand.dtype), terms_per_step=16)
        elif name == "rounded_terms":
            self._mode = _RoundedTerms(working, device)
        elif name == "fp8_totals":
            self._mode = _ShortTotals(device)
        elif name.startswith(("functions_", "tanh_")):
            self._mode = ApproximateFunctions(name.startswith("tanh_"), name.endswith("_biased"), device)
        elif name.startswith("halves_"):
            self._mode = OtherTies(name.removeprefix("halves_"))

    @property
    def peak(self) -> float:
        return self._mode.peak if isinstance(self._mode, Survey) else 0.0

    @contextlib.contextmanager
    def applied(self, model: torch.nn.Module) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if self._is_wide:
                stack.callback(torch.set_default_dtype, torch.get_default_dtype())
                torch.set_default_dtype(torch.float64)
            elif self._mode is not None and self._name != "survey":
                # Fused operations would hide their products and sums from the mode.
                stack.enter_context(sdpa_kernel(SDPBackend.MATH))
                stack.callback(torch.backends.mha.set_fastpath_enabled, True)
                torch.backends.mha.set_fastpath_enabled(False)
                if any(isinstance(module, torch.nn.RNNBase) for module in model.modules()):
                    stack.enter_context(without_fused_rnns())
            if self._mode is not None:
                stack.enter_context(self._mode)
            if self._name.startswith("gelu_"):
                stack.enter_context(OtherGelu(self._name.removeprefix("gelu_")))
            yield
        if isinstance(self._mode, OtherTies):
            self._mode.require_ties()


class _ChangedResults(OperationMode):
    def __init__(self, change: Change, moves_totals: bool = False) -> None:
        super().__init__()
        self._change = change
        self._moves_totals = moves_totals
        self._whole = quantisers.WholeNumbers()

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        self._whole.note(operation, args)
        result = operation(*args, **kwargs)
        if operations.rounds(operation, args):
            for tensor in tensors_in(result):
                if is_ordinary_float(tensor) and not self._whole.hold(tensor):
                    self._change(tensor)
        if self._moves_totals and operations.name_of(operation) in _SOFTMAXES and args[0].requires_grad:
            _move_total(result, args[0], args[1], is_log=operations.name_of(operation) == "_log_softmax")
        return result


def _move_total(softmax: torch.Tensor, logits: torch.Tensor, axis: int, is_log: bool) -> None:
    """A backward usually makes its probabilities again from a saved logsumexp, whose rounding moves a whole row."""
    if softmax.dtype == torch.float32 and softmax.numel() > 0:
        total = logits.detach().float().logsumexp(axis, keepdim=True).nan_to_num_(0, 0, 0)
        shift = total.abs_().mul_(_TOTAL_ERROR).clamp_(max=_MOST_TOTAL_ERROR)
        softmax.sub_(shift if is_log else softmax * shift)


class _TensorCores(OperationMode):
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


class _RoundedTerms(OperationMode):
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


class _ShortTotals(OperationMode):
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


def _jitter(seed: int, factor: float, device: torch.device) -> Change:
    generators = {place.type: torch.Generator(place).manual_seed(seed) for place in (device, torch.device("cpu"))}

    def jitter(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.dtype not in (torch.float32, torch.float64):
            return tensor
        reach = factor * _JITTER_ROUNDINGS * torch.finfo(tensor.dtype).eps / 2
        noise = torch.empty_like(tensor).uniform_(-1, 1, generator=generators[tensor.device.type])
        return tensor.mul_(noise.mul_(reach).add_(1))

    return jitter


def _flush(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.masked_fill_(tensor.abs() < torch.finfo(torch.float32).tiny, 0)


def _to_tf32(rounded: bool) -> Change:
    def change(operand: torch.Tensor) -> torch.Tensor:
        bits = operand.contiguous().view(torch.int32) + (0x1000 if rounded else 0)
        return torch.where(operand.isfinite(), (bits & -0x2000).view(torch.float32), operand)

    return change


def _past_tf32(seed: int, sign: int, device: torch.device) -> Change:
    """An operand that TF32 holds exactly stays as it is."""
    jitter, truncate = _jitter(seed, sign * _TF32_JITTER_ROUNDINGS / _JITTER_ROUNDINGS, device), _to_tf32(rounded=False)
    return lambda operand: torch.where(truncate(operand) == operand, operand, jitter(operand.clone()))
