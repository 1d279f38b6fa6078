"""Learns a problem's form without running it for real: its sizes, its costs, and the kinds of operation in it."""

import contextlib
import dataclasses
import typing
from typing import Any

import torch

from warpvet.protocol.messages import DType, Footprint, ProblemInfo, SizeVariable
from warpvet.worker.devices.base import Device
from warpvet.worker.devices.jobs import dtype_name
from warpvet.worker.devices.torch_internals import tree_map_only
from warpvet.worker.failures import Contradiction, Failed, Obstacle, foreign_code
from warpvet.worker.model.build import build_model
from warpvet.worker.model.instance import kept_tensors
from warpvet.worker.model.objects import close_objects
from warpvet.worker.model.operations import tensors_in
from warpvet.worker.reference.draws import NATIVE_PROBE, Draws
from warpvet.worker.reference.footprint import CostCounter, SeenEnough
from warpvet.worker.reference.problem import Problem, Sizes, Variation

_META = torch.device("meta")
_CPU = torch.device("cpu")
_LARGEST_TRIAL_RUN = 1 << 30
# The judge takes no larger number in a footprint.
_LARGEST_AMOUNT = 1 << 56


@dataclasses.dataclass
class Sketch:
    """A model and its arguments at some sizes, usually on the meta device."""

    model: torch.nn.Module
    arguments: list[Any]
    draws: Draws

    @property
    def inputs(self) -> list[torch.Tensor]:
        return list(tensors_in(self.arguments))

    @property
    def weights(self) -> dict[str, torch.Tensor]:
        return {name: owner[key] for name, _, owner, key in kept_tensors(self.model)}


class Outline:
    def __init__(self, problem: Problem, device: Device) -> None:
        self._problem = problem
        self._device = device
        self._meta_models: dict[str, torch.nn.Module] = {}
        # Some constructors and some forwards read values, which the meta device lacks.
        self._builds_on_meta = self._draws_on_meta = self._runs_on_meta = True
        variation = problem.at({})
        self._builds_on_meta = _succeeds(lambda: self._model(variation, _META))
        self._draws_on_meta = _succeeds(lambda: Draws(NATIVE_PROBE, _META).make_inputs(variation.get_inputs))
        try:
            self._stated = self._measure({})
        except Failed:
            self._runs_on_meta = False
            self._stated = self._measure({})

    def describe(self) -> ProblemInfo:
        sketch, costs, _ = self._stated
        if any(map(torch.nn.parameter.is_lazy, self._sketch({}).model.parameters())):
            raise Obstacle("the problem has lazy modules, whose weights cannot be matched before the first call")
        floats = {dtype_name(tensor.dtype) for tensor in sketch.inputs if tensor.is_floating_point()}
        return ProblemInfo(
            size_variables=[SizeVariable(name=name, stated=self._problem.sizes[name]) for name in self._dimensions()],
            inputs=len(sketch.inputs),
            rank=max((tensor.dim() for tensor in sketch.inputs), default=0),
            draws=sketch.draws.count,
            filter_draws=[sketch.draws.numbers[id(one)] for one in costs.filters if id(one) in sketch.draws.numbers],
            fixed_inputs=not sketch.draws.stood_in,
            dtypes=[name for name in typing.get_args(DType) if name in floats],
            arithmetic=costs.arithmetic,
            transcendental=costs.transcendental,
            products=costs.products,
            sorts=costs.sorts,
            quantises=costs.quantises,
            scales_freely=self._draws_on_meta and self._builds_on_meta,
            operations=costs.operations,
        )

    def footprint(self, sizes: Sizes) -> Footprint:
        sketch, costs, output_bytes = self._measure(sizes) if sizes else self._stated
        weights = sketch.weights.values()
        size = output_bytes + sum(tensor.nbytes for tensor in [*sketch.inputs, *weights])
        return Footprint(
            valid=all(tensor.numel() > 0 for tensor in sketch.inputs) or not sizes,
            largest=min(max([costs.largest, *(tensor.numel() for tensor in sketch.inputs)]), _LARGEST_AMOUNT),
            weights=min(sum(weight.numel() for weight in weights), _LARGEST_AMOUNT),
            size=min(size, _LARGEST_AMOUNT),
            bytes=min(size + sum(weight.nbytes for weight in weights), _LARGEST_AMOUNT),
            work=min(costs.work, _LARGEST_AMOUNT),
            reduction=min(costs.reduction, _LARGEST_AMOUNT),
            inputs=[min(tensor.numel(), _LARGEST_AMOUNT) for tensor in [*sketch.inputs, *weights]],
            output=min(costs.output, _LARGEST_AMOUNT),
            intermediate=min(costs.largest, _LARGEST_AMOUNT),
            operations=costs.operations,
        )

    def arguments(self, sizes: Sizes) -> list[Any]:
        """The model's arguments, with their tensors on the meta device."""
        return self._draw(self._problem.at(sizes), _META)[0]

    def _model(self, variation: Variation, device: torch.device) -> torch.nn.Module:
        with _META if device == _META and self._builds_on_meta else contextlib.nullcontext():
            init_arguments = variation.get_init_inputs()
            identity = repr(init_arguments)
            if device == _META and identity in self._meta_models:
                return self._meta_models[identity]
            model = build_model(variation.model_class, init_arguments)
        model.to(device)
        attributes = [(owner, key) for _, role, owner, key in kept_tensors(model) if role == "attribute"]
        for owner, key in attributes if device == _META else ():
            owner[key] = owner[key].to(device)
        # Only a large model is worth keeping, and one with attributes may change them as it runs.
        if device == _META and not attributes and len(list(model.modules())) > 20:
            self._meta_models[identity] = model
        return model

    def _draw(self, variation: Variation, device: torch.device) -> tuple[list[Any], Draws]:
        draws = Draws(NATIVE_PROBE, device if device == _META and self._draws_on_meta else _CPU)
        arguments = draws.make_inputs(variation.get_inputs)
        return tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), arguments), draws

    def _sketch(self, sizes: Sizes, device: torch.device = _META) -> Sketch:
        with foreign_code():
            variation = self._problem.at(sizes)
            return Sketch(self._model(variation, device), *self._draw(variation, device))

    def _measure(self, sizes: Sizes) -> tuple[Sketch, CostCounter, int]:
        sketch = running = self._sketch(sizes)
        costs = CostCounter()
        too_large = sum(tensor.nbytes for tensor in [*sketch.inputs, *sketch.weights.values()]) > _LARGEST_TRIAL_RUN
        # At an empty size, an index would be out of range, which costs a GPU its context.
        if not self._runs_on_meta and not too_large and all(sizes.values()):
            running = self._sketch(sizes, self._device.place)
        # On the meta device, a reference that reads a value stops there, and what came before must do.
        tolerated = Exception if too_large and not self._runs_on_meta else SeenEnough
        outputs = None
        with foreign_code(), contextlib.suppress(tolerated), torch.no_grad(), costs:
            outputs = list(tensors_in(running.model(*close_objects(running.arguments))))
            costs.output = max((tensor.numel() for tensor in outputs), default=0)
            if running is not sketch:
                self._device.synchronize()
        if outputs is None:
            return sketch, costs, 4 * costs.largest
        if not sizes and (declared := self._problem.at({}).declared_outputs):
            _require_declared(outputs, *declared())
        return sketch, costs, sum(tensor.nbytes for tensor in outputs)

    def _dimensions(self) -> list[str]:
        """The sizes that set a dimension of a tensor, in the order of the first input's axes."""
        # A model that has run may have changed what it keeps.
        before = self._sketch({})
        places = {
            name: self._place_of(name, size, before) for name, size in list(self._problem.sizes.items()) if size > 0
        }
        return sorted((name for name, place in places.items() if place), key=lambda name: places[name] or ())

    def _place_of(self, name: str, stated: int, before: Sketch) -> tuple[float, ...] | None:
        try:
            after = self._sketch({name: 2 * stated})
        except Failed:
            return None
        if self._problem.at({name: 2 * stated}).built_in != self._problem.at({}).built_in:
            return None
        if len(after.inputs) != len(before.inputs) or after.weights.keys() != before.weights.keys():
            return None

        def doubled(old: torch.Tensor, new: torch.Tensor) -> list[int]:
            return [axis for axis, pair in enumerate(zip(old.shape, new.shape, strict=False)) if pair[1] == 2 * pair[0]]

        for index, (old, new) in enumerate(zip(before.inputs, after.inputs, strict=True)):
            if axes := doubled(old, new):
                return (index, axes[0])
        # Past a weight's first two axes lies a convolution's window, which is part of the operation.
        if any(axis < 2 for key, old in before.weights.items() for axis in doubled(old, after.weights[key])):
            return (0, 0.5)
        return None


def _require_declared(
    outputs: list[torch.Tensor], field: str, declared: dict[str, tuple[list[int], torch.dtype]]
) -> None:
    """A solution is handed outputs as they are declared, and would be blamed for the difference."""
    if len(outputs) != len(declared):
        # The reference may give a scalar as a Python number.
        if any(not shape for shape, _ in declared.values()):
            return
        raise Contradiction(f"{field}: it lists {len(declared)}, and the reference gives {len(outputs)}")
    for (name, form), output in zip(declared.items(), outputs, strict=True):
        for part, wanted, given in zip(("shape", "dtype"), form, ([*output.shape], output.dtype), strict=True):
            if wanted != given:
                raise Contradiction(f"{field}.{name}.{part}: it is {wanted}, and the reference gives {given}")


def _succeeds(work: Any) -> bool:
    try:
        with foreign_code():
            work()
    except Failed:
        return False
    return True
