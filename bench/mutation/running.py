"""Makes a trial's tensors, and puts them to a model."""

import ast
import contextlib
import dataclasses
import inspect
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from mutation.trials import INTEGERS, LAYOUTS, NONFINITE, VALUES, Trial

Results = dict[str, Tensor]


@contextlib.contextmanager
def poisoned_memory() -> Iterator[None]:
    """PyTorch then fills each empty tensor with NaN, or with its largest integer."""
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(before)


def _copy(tensor: Tensor, dtype: torch.dtype | None, device: str) -> Tensor:
    """It keeps the layout, unless it is widened."""
    if dtype and tensor.is_floating_point():
        return tensor.to(dtype).clone()
    if tensor.is_meta:
        return tensor.detach()
    whole = tensor.new_empty(0).set_(tensor.untyped_storage()).clone().to(device)
    return whole.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).detach()


@dataclasses.dataclass
class Scene:
    """All that one trial gives to a model."""

    trial: Trial
    arguments: list[Any]
    inputs: list[Tensor]
    weights: list[Tensor]
    differentiates: bool
    incoming: list[Tensor] = dataclasses.field(default_factory=list)

    def run(self, model_class: type[nn.Module], dtype: torch.dtype | None = None, device: str = "cpu") -> Results:
        """The outputs, the gradients, and what has become of the tensors that the model was lent."""
        with torch.device("meta") if self.trial.hollow else contextlib.nullcontext():
            model = model_class(*self.arguments)
        for own, weight in zip(model.parameters(), self.weights, strict=True):
            own.data = _copy(weight, dtype, device)
        inputs = [_copy(one, dtype, device) for one in self.inputs]
        floats = [one for one in [*inputs, *model.parameters()] if one.is_floating_point()]
        for position, one in enumerate(floats):
            one.requires_grad_(self.differentiates and position != self.trial.frozen)
        answer = model(*inputs)
        outputs = list(answer) if isinstance(answer, tuple) else [answer]
        groups = {"output": outputs, "input": inputs}
        wanted = [one for one in floats if one.requires_grad]
        if wanted and all(one.requires_grad for one in outputs):
            if not self.incoming:
                lay_out = LAYOUTS[self.trial.gradient_layout]
                drawn = (
                    torch.randn(one.shape, device="meta" if one.is_meta else "cpu").to(one.dtype) for one in outputs
                )
                self.incoming = [lay_out(one) if one.dim() else one for one in drawn]
            groups["incoming"] = incoming = [_copy(one, dtype, device) for one in self.incoming]
            for _ in range(self.trial.backwards):
                gradients = torch.autograd.grad(outputs, wanted, incoming, retain_graph=True, materialize_grads=True)
                groups["gradient"] = list(gradients)
        results = {f"{name} {at}": one.detach() for name, group in groups.items() for at, one in enumerate(group)}
        return results if device == "cpu" else {name: one.cpu() for name, one in results.items()}


class Problem:
    def __init__(self, source: str, has_backward: bool) -> None:
        self._has_backward = has_backward
        self._names: dict[str, Any] = {"__name__": "problem", "get_init_inputs": list}
        exec(source, self._names)
        self.model: type[nn.Module] = self._names["Model"]
        self.input_names = list(inspect.signature(self.model.forward).parameters)[1:]
        assigned = [ast.unparse(one.targets[0]) for one in ast.parse(source).body if isinstance(one, ast.Assign)]
        self.stated: dict[str, float] = {name: self._names[name] for name in assigned}

    def _draw(self, numbers: dict[str, float], device: str) -> tuple[list[Any], list[Tensor], list[Tensor]]:
        self._names.update(self.stated | numbers)
        with torch.device(device):
            arguments = self._names["get_init_inputs"]()
            weights = [one.detach() for one in self.model(*arguments).parameters()]
            return arguments, self._names["get_inputs"](), weights

    def elements(self, numbers: dict[str, float]) -> int:
        _, inputs, weights = self._draw(numbers, "meta")
        return max(one.numel() for one in inputs + weights)

    def scene(self, trial: Trial) -> Scene:
        torch.manual_seed(trial.seed)
        arguments, inputs, weights = self._draw(trial.numbers, "meta" if trial.hollow else "cpu")
        dtype = getattr(torch, trial.dtype)

        def vary(tensor: Tensor) -> Tensor:
            if not tensor.is_floating_point():
                return INTEGERS[trial.integers](tensor) if trial.integers in INTEGERS else tensor
            make = (VALUES | NONFINITE).get(trial.values)
            return (make(torch.randn(tensor.shape)) if make else tensor).to(dtype)

        inputs = [LAYOUTS[trial.layout](vary(one)) for one in inputs]
        weights = [(torch.randn(one.shape) if trial.other_weights else one).to(dtype) for one in weights]
        # A function has no gradient where it has no finite value.
        return Scene(trial, arguments, inputs, weights, self._has_backward and trial.values not in NONFINITE)
