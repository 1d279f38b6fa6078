"""Answers the judge's requests about the problem."""

import contextlib
import dataclasses
import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle
import torch

from warpvet import _native
from warpvet.protocol import messages
from warpvet.protocol.messages import (
    Answer,
    Blueprint,
    Describe,
    FindEdgeCases,
    Footprint,
    Input,
    Measure,
    Observations,
    Open,
    Plant,
    Probe,
    ProblemInfo,
    ReadWeights,
    Refill,
    Reply,
    Request,
    RunReference,
    Seal,
    Sealed,
    Setup,
    Values,
    Weights,
)
from warpvet.worker.clock import Clock
from warpvet.worker.devices.base import Device
from warpvet.worker.devices.jobs import Fingerprints
from warpvet.worker.devices.scaled_mm import replace_scaled_mm
from warpvet.worker.devices.torch_internals import count_writes, without_dispatch_modes
from warpvet.worker.failures import Failed, foreign_code
from warpvet.worker.model import results
from warpvet.worker.model.build import build_model
from warpvet.worker.model.convolutions import quick_convolutions
from warpvet.worker.model.instance import Instance, Instances
from warpvet.worker.model.layouts import lay_out
from warpvet.worker.model.operations import OperationMode
from warpvet.worker.model.precision import changed_flags, precision_flags
from warpvet.worker.model.recipe import Recipe, label_tensors, pickled, placeholders_in, put_tensors, take_tensors
from warpvet.worker.model.results import Labelled
from warpvet.worker.model.shared_draws import SharedDraws
from warpvet.worker.model.weight_draws import WeightDraws
from warpvet.worker.narrow_floats import is_ordinary_float
from warpvet.worker.reference import quantisers
from warpvet.worker.reference.definedness import Definedness, Undefined, require_numbers
from warpvet.worker.reference.draws import Draws
from warpvet.worker.reference.edge_cases import EdgeCaseFinder
from warpvet.worker.reference.examples import ExampleProblem
from warpvet.worker.reference.float_arguments import with_argument
from warpvet.worker.reference.outline import Outline
from warpvet.worker.reference.problem import Problem, SourceProblem
from warpvet.worker.reference.promises import Promises
from warpvet.worker.reference.scaled_products import plain_scaled_mm
from warpvet.worker.reference.state import lasting_state
from warpvet.worker.reference.variants.ties import TieBreaking
from warpvet.worker.reference.variants.variant import WIDE, Variant
from warpvet.worker.scenarios.base import PendingCall, Scenario
from warpvet.worker.scenarios.table import SCENARIOS
from warpvet.worker.timing.seal import seal

# From here on, the GPU makes an input sooner than the CPU can.
_MANY_ELEMENTS = 1 << 16


class Oracle:
    has_run_kernel = False
    _problem: Problem
    _outline: Outline
    _promises: Promises
    _edge_cases: EdgeCaseFinder
    _sorts: bool

    def __init__(self, device: Device, clock: Clock, opening: Open) -> None:
        self._opening = opening
        self._device = device
        self._clock = clock
        self._instances = Instances()
        self._weight_draws = WeightDraws()
        self._exporter = results.Exporter(device)
        self._flags = precision_flags()
        self._updated: set[str] = set()
        self._pickled: dict[str, bytes] = {}
        self._forms: dict[str, tuple[list[Any], int]] = {}

    def answer(self, request: Request) -> Reply:
        match request:
            case Open():
                return self._open()
            case Measure():
                return self._footprint(request.sizes)
            case ReadWeights():
                return self._weights(request)
            case Describe():
                return self._blueprint(request.probe)
            case FindEdgeCases():
                with foreign_code():
                    return self._edge_cases.propose(request.probe)
            case RunReference():
                self._updated = set(request.updated_slots)
                return self._run(request.probe, request.setup, request.variant)
            case Seal():
                return Sealed(inputs=seal(request.inputs, request.key, self._device))
        raise TypeError(f"the oracle takes no {type(request).__name__}")

    def _open(self) -> ProblemInfo:
        code = self._opening.code
        with self._clock.paused():
            self._device.start()
        replace_scaled_mm(plain_scaled_mm)
        with foreign_code():
            if code.source is not None:
                self._problem = SourceProblem(code.source)
            else:
                assert code.callable is not None and code.examples is not None
                self._problem = ExampleProblem(code.callable, code.examples)
        self._outline = Outline(self._problem, self._device)
        info = self._outline.describe()
        self._sorts = info.sorts
        with foreign_code():
            self._promises = Promises(self._opening.terms, self._problem, self._outline)
            self._promises.narrow(info)
        self._edge_cases = EdgeCaseFinder(self._promises, self._inputs, self._prepare_plain_call)
        info.device = dataclasses.replace(self._device.info, size_limit=self._opening.settings.size_limit)
        info.scenarios = [scenario.describe(self._device) for scenario in SCENARIOS.values()]
        return info

    def _footprint(self, sizes: dict[str, int]) -> Footprint:
        footprint = self._outline.footprint(sizes)
        with foreign_code():
            return dataclasses.replace(footprint, promised=self._promises.allows(sizes))

    def _weights(self, request: ReadWeights) -> Weights:
        with foreign_code():
            slots = [self._instance(request.probe, []).slots[index] for index in request.slots]
        copies = self._device.export([slot.master for slot in slots])
        return Weights(tensors=[Input(label=slot.name, tensor=copy) for slot, copy in zip(slots, copies, strict=True)])

    def _blueprint(self, probe: Probe) -> Blueprint:
        with foreign_code():
            constants = self._problem.at(probe.sizes).constants
            is_hollow = SCENARIOS[probe.scenario].is_hollow
            instance = self._instance(dataclasses.replace(probe, sizes=probe.earlier_sizes) if is_hollow else probe, [])
            slow = sum(slot.master.numel() for slot in instance.slots) >= _native.LARGE_TENSOR
            recipe = Recipe(self._init_arguments(probe), slow, self._form(probe)[0], constants)
            return Blueprint(recipe=cloudpickle.dumps(recipe), slots=instance.description)

    def _run(self, probe: Probe, setup: Setup, name: messages.Variant) -> Answer:
        answer = Answer()
        try:
            with foreign_code():
                if name == "independent":
                    answer.results = self._exporter.export({}, self._independent(probe, setup), {})
                elif "steps_" in name:
                    answer.results = self._exporter.export(*self._moved_steps(probe, setup, name), {})
                elif SCENARIOS[probe.scenario].is_hollow:
                    inputs = self._inputs(dataclasses.replace(probe, sizes=probe.earlier_sizes))
                    self._edge_cases.point_at_far_ends(probe, inputs)
                    answer.inputs = self._export_inputs(inputs)
                else:
                    self._run_variant(probe, setup, name, answer)
        except Failed as failed:
            answer.failure = failed.encode()
        else:
            self._device.free_cached_memory()
        return answer

    def _run_variant(self, probe: Probe, setup: Setup, name: messages.Variant, answer: Answer) -> None:
        inputs = self._inputs(probe, seen=answer.seen)
        if name == "plain":
            answer.inputs = self._export_inputs(inputs)
        may_round = name in WIDE and self._working_type(probe, inputs) != torch.float64
        model = self._instance(probe, setup.refills).model
        state = lasting_state(model) if name == "plain" else None
        try:
            outputs, others = self._call(probe, setup, name, inputs, answer.seen)
        finally:
            answer.seen.is_stateful = state is not None and lasting_state(model) != state
        for sent in answer.inputs:
            sent.strides = [] if inputs[sent.label].is_contiguous() else list(inputs[sent.label].stride())
        if name in WIDE:
            inputs.clear()
        # Rounding a large truth to fp32 costs a quarter of the yardstick's floor, and halves its memory.
        for label in outputs if may_round else ():
            if outputs[label].dtype == torch.float64 and outputs[label].numel() >= _native.LARGE_TENSOR:
                outputs[label] = outputs[label].float()
        answer.results = self._exporter.export(outputs, others, inputs)
        del outputs, others, inputs
        # An output that the model holds may be given again, and whether a kernel's may depends on that.
        answer.seen.is_stateful |= self._exporter.release() and name == "plain"

    def _export_inputs(self, inputs: Labelled) -> list[Input]:
        copies = self._device.export(list(inputs.values()))
        return [Input(label=label, tensor=copy) for label, copy in zip(inputs, copies, strict=True)]

    def _prepare_plain_call(self, probe: Probe, inputs: Labelled) -> Callable[[], object]:
        instance, form = self._instance(probe, []), self._form(probe)[0]
        instance.restore(())
        instance.model.train(probe.train)
        instance.invalidate()
        return torch.no_grad()(lambda: instance.model(*put_tensors(form, list(inputs.values()))))

    def _independent(self, probe: Probe, setup: Setup) -> Labelled:
        """The truth, but as if nothing were planted wherever a large number in the plant's place changes nothing."""

        def truth(plant: Plant | None, stand_in: float | None = None) -> Labelled:
            changed = dataclasses.replace(probe, plant=plant)
            outputs, others = self._call(changed, setup, "truth", self._inputs(changed, stand_in), Observations())
            # The next run writes to the same buffers.
            return {label: one.clone() for label, one in (outputs | others).items()}

        planted, without = truth(probe.plant), truth(None)
        high, low = (truth(probe.plant, value) for value in (1e4, -1e4))
        return {
            label: torch.where((high[label] == usual) & (low[label] == usual), usual, planted[label])
            for label, usual in without.items()
        }

    def _moved_steps(self, probe: Probe, setup: Setup, name: str) -> tuple[Labelled, Labelled]:
        def run(variant: messages.Variant, beneath: OperationMode) -> tuple[Labelled, Labelled]:
            return self._call(probe, setup, variant, self._inputs(probe), Observations(), beneath)

        return quantisers.moved(name, self._working_type(probe, self._inputs(probe)), run)

    @staticmethod
    def _working_type(probe: Probe, inputs: Labelled) -> torch.dtype:
        types = [tensor.dtype for tensor in inputs.values() if is_ordinary_float(tensor)]
        types += [getattr(torch, probe.dtype)] if probe.dtype else []
        return max(types, key=lambda dtype: torch.finfo(dtype).eps, default=torch.float32)

    def _form(self, probe: Probe) -> tuple[list[Any], int]:
        """The arguments without their tensors, and the size of the largest. They are drawn once for each shape."""
        key = repr(probe.sizes)
        if key not in self._forms:
            self._device.seed(0)
            arguments, tensors = take_tensors(self._outline.arguments(probe.sizes))
            self._forms[key] = self._promises.mark(arguments), max((tensor.numel() for tensor in tensors), default=0)
        form, largest = self._forms[key]
        if probe.argument and not probe.argument.of_constructor:
            form = with_argument(form, self._problem.argument_names, probe.argument)
        return form, largest

    def _instance(self, probe: Probe, refills: list[Refill]) -> Instance:
        init_arguments = self._init_arguments(probe)

        def build() -> Instance:
            model_class = self._problem.at(probe.sizes).model_class
            self._device.seed(probe.model_seed)
            with self._weight_draws:
                model = build_model(model_class, pickle.loads(init_arguments))
            return Instance(model, self._device.place, refills)

        # A new shape needs a new model only if it changes the constructor's arguments.
        return self._instances.get((init_arguments, probe.model_seed, repr(refills)), build)

    def _init_arguments(self, probe: Probe) -> bytes:
        key = repr((probe.sizes, probe.model_seed, probe.argument))
        if key not in self._pickled:
            variation = self._problem.at(probe.sizes)
            self._device.seed(probe.model_seed)
            arguments = variation.get_init_inputs()
            if probe.argument and probe.argument.of_constructor:
                arguments = with_argument(arguments, self._problem.constructor_names, probe.argument)
            self._pickled[key] = pickled(arguments)
        return self._pickled[key]

    def _inputs(self, probe: Probe, planted: float | None = None, seen: Observations | None = None) -> Labelled:
        inputs = self._draw_inputs(probe, planted)
        if probe.integers:
            self._edge_cases.change_integers(probe, inputs, self._form(probe)[0])
        own = dataclasses.replace(probe, values=Values(pattern="native"), plant=None, seed=0, layout="dense")
        unpromised = self._promises.enforce(probe, inputs, lambda: self._draw_inputs(own))
        if seen is not None:
            seen.unpromised = unpromised
        return inputs

    def _draw_inputs(self, probe: Probe, planted: float | None = None) -> Labelled:
        large = self._form(probe)[1] >= _MANY_ELEMENTS
        get_inputs = self._problem.at(probe.sizes).get_inputs
        self._device.seed(probe.seed)
        made = Draws(probe, self._device.place if large else torch.device("cpu"), planted).make_inputs(get_inputs)
        arguments, tensors = take_tensors(made)
        SCENARIOS[probe.scenario](probe, self._device).change_inputs(tensors)
        inputs = {}
        for label, tensor in zip(label_tensors(arguments, self._problem.argument_names), tensors, strict=True):
            dtype = getattr(torch, probe.dtype) if probe.dtype and is_ordinary_float(tensor) else tensor.dtype
            # The candidate gets separate dense tensors, so the reference does too.
            inputs[label] = self._device.take(tensor.detach(), dtype, copy=not large).contiguous()
        return inputs

    def _call(
        self,
        probe: Probe,
        setup: Setup,
        name: messages.Variant,
        inputs: Labelled,
        seen: Observations,
        beneath: OperationMode | None = None,
    ) -> tuple[Labelled, Labelled]:
        """The outputs, and then the gradients and updated slots. It lays out and changes `inputs` in place."""
        instance = self._instance(probe, setup.refills)
        types = (getattr(torch, probe.dtype),) if probe.dtype else ()
        variant = Variant(name, self._working_type(probe, inputs), self._device.place)
        instance.restore((*types, variant.widened) if variant.widened else types)
        instance.model.train(probe.train)
        form = self._form(probe)[0]
        for label, placeholder in zip(inputs, placeholders_in(form), strict=True):
            tensor = inputs[label]
            changed = (
                variant.change_input(tensor.to(variant.widened or tensor.dtype))
                if is_ordinary_float(tensor)
                else tensor
            )
            inputs[label] = lay_out(changed, probe.layout if name == "plain" else "dense", placeholder.order)
            del tensor, changed

        scenario = SCENARIOS[probe.scenario](probe, self._device)
        differentiate = scenario.differentiates
        leaves = results.gradient_leaves(instance, inputs, form, setup, probe.left_out) if differentiate else {}

        def run(tensors: Labelled) -> Labelled:
            return results.label_outputs(instance.model(*put_tensors(form, list(tensors.values()))))

        # What a function writes to an argument is a result. A model that changes its input only allows the kernel to.
        writes_inputs = isinstance(self._problem, ExampleProblem)
        watched = list(inputs.values()) if name == "plain" or writes_inputs else []
        before, writes_before = Fingerprints(watched), _count_writes(watched, instance)
        ties = TieBreaking(name, [self._device.view(one.tensor) for one in setup.followed])
        draws = SharedDraws(self._device)
        # These probes leave the problem's own ground, so its answer may be undefined.
        is_edge = name == "plain" and bool(probe.integers or probe.argument or not all(probe.sizes.values()))
        # A mask that is made from a draw changes with the values, and may then leave a row with nothing.
        has_mask = any(tensor.dtype == torch.bool for tensor in inputs.values())
        nan_is_undefined = is_edge or (
            name == "plain" and has_mask and not probe.plant and probe.values.pattern != "native"
        )
        others: Labelled = {}
        try:
            with (
                self._device.in_call() if name == "plain" and beneath is None else contextlib.nullcontext(),
                quick_convolutions(inputs.values(), scenario.is_rerun or setup.draw != 0),
                draws.seeded(probe.seed, setup.draw),
                torch.set_grad_enabled(differentiate),
                beneath or contextlib.nullcontext(),
                variant.applied(instance.model),
                ties if self._sorts else contextlib.nullcontext(),
            ):
                random_state = self._device.random_state()
                scenario.before(PendingCall(instance.model, inputs, run, run, [*map(instance.current, setup.changed)]))
                if scenario.changes_weights:
                    with without_dispatch_modes():
                        instance.accept_changes()
                    writes_before = _count_writes(watched, instance)
                with Definedness() if is_edge else contextlib.nullcontext():
                    outputs = run(inputs)
                if not outputs and not writes_inputs and not all(probe.sizes.values()):
                    raise Undefined("it returns nothing for an empty input")
                require_numbers(outputs.values() if nan_is_undefined else ())
                seen.random, seen.draws = self._device.random_state() != random_state, draws.so_far
                others = _gradients(scenario, outputs, leaves, seen) if differentiate else {}
                require_numbers(others.values() if nan_is_undefined else ())
        except BaseException:
            instance.invalidate()
            raise
        after, slots_after = Fingerprints(watched), instance.fingerprints()
        # A write counts even if it leaves the same bytes on this probe, since the kernel's may differ by a rounding.
        written = [now != then for now, then in zip(_count_writes(watched, instance), writes_before, strict=True)]
        differing = after.changes_since(before)
        seen.changed_inputs = [
            label for index, label in enumerate(list(inputs)[: len(watched)]) if written[index] or index in differing
        ]
        seen.updated_slots = [instance.slots[index].name for index in instance.find_changes(slots_after)]
        updated = self._updated.union(seen.updated_slots)
        seen.changed_slots = [
            index for index, slot in enumerate(instance.slots) if slot.name in updated or written[len(watched) + index]
        ]
        if seen.changed_slots and not all(probe.sizes.values()):
            raise Undefined("an empty batch has no statistics")
        if name.startswith("ties_") and ties.shows_every_choice(outputs.values()):
            raise Failed("exception", "the order of ties is among the outputs")
        seen.peak = variant.peak
        seen.changed_flags = changed_flags(self._flags)
        others |= {f"input {label}": inputs[label] for label in seen.changed_inputs if writes_inputs}
        only = set(seen.changed_slots) if name == "plain" else None
        return outputs, others | results.returned_slots(instance, setup, only)


def _gradients(scenario: Scenario, outputs: Labelled, leaves: Labelled, seen: Observations) -> Labelled:
    incoming = results.incoming_gradients(outputs, scenario.probe)
    found = {label: one for label, one in scenario.backward(outputs, leaves, incoming).items() if one is not None}
    seen.no_backward, seen.differentiable = not found, list(incoming)
    # A random gradient can be judged only beside what it is the gradient of.
    return found | {f"gradient given to {label}": one for label, one in incoming.items() if seen.random}


def _count_writes(inputs: list[torch.Tensor], instance: Instance) -> list[int]:
    return [count_writes(tensor) for tensor in [*inputs, *map(instance.current, range(len(instance.slots)))]]
