"""Other ways to run the reference: in fp64, with values moved by a few roundings, or with a kernel's shortcuts."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from warpvet.worker.devices.torch_internals import without_fused_rnns
from warpvet.worker.model import operations
from warpvet.worker.model.operations import Operation, OperationMode, tensors_in
from warpvet.worker.narrow_floats import is_ordinary_float
from warpvet.worker.reference import quantisers
from warpvet.worker.reference.variants.products import Change, RoundedTerms, ShortTotals, TensorCores, Tf32Products
from warpvet.worker.reference.variants.substitutions import ApproximateFunctions, OtherGelu, OtherTies
from warpvet.worker.reference.variants.sums import SequentialSums
from warpvet.worker.reference.variants.surveys import HalfPeak, Survey, WidePeak
from warpvet.worker.reference.variants.widening import NARROW_FLOATS, Widened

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
            self._mode = Tf32Products(_to_tf32(rounded=name == "tf32_rounded"))
        elif name.startswith("tf32_"):
            self._mode = TensorCores(_past_tf32(*_PAIRS[name.removeprefix("tf32_")], device), terms_per_step=8)
        elif name == "rounded_operands":
            self._mode = TensorCores(lambda operand: operand.to(working).to(operand.dtype), terms_per_step=16)
        elif name == "rounded_terms":
            self._mode = RoundedTerms(working, device)
        elif name == "fp8_totals":
            self._mode = ShortTotals(device)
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
