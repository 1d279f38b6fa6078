"""The worker that holds the problem. Each public method answers the request of that name."""

import pickle
from typing import Any

import cloudpickle
import torch

from warpvet import _native
from warpvet.worker import Message, results
from warpvet.worker.clock import Clock
from warpvet.worker.device import Device, Fingerprints
from warpvet.worker.draws import Draws
from warpvet.worker.examples import ExampleProblem
from warpvet.worker.failures import Failed, foreign_code
from warpvet.worker.instance import Instance, Instances
from warpvet.worker.layouts import lay_out
from warpvet.worker.outline import Outline, build_model
from warpvet.worker.problem import Problem, SourceProblem
from warpvet.worker.recipe import Recipe, holes_in, label_tensors, put_tensors, take_tensors
from warpvet.worker.results import Labelled
from warpvet.worker.seal import seal
from warpvet.worker.tamper import changed_flags, precision_flags
from warpvet.worker.variants import WIDE, Variant

# From here on, the GPU makes an input sooner than the CPU can.
_MANY_ELEMENTS = 1 << 16


class Oracle:
    has_run_kernel = False
    _problem: Problem
    _outline: Outline

    def __init__(self, device: Device, clock: Clock) -> None:
        self._device = device
        self._clock = clock
        self._instances = Instances()
        self._exporter = results.Exporter(device)
        self._flags = precision_flags()
        self._pickled: dict[str, bytes] = {}
        self._forms: dict[str, tuple[list[Any], int]] = {}

    def open(self, request: Message) -> Message:
        with self._clock.paused():
            self._device.start()
        with foreign_code():
            if "source" in request:
                self._problem = SourceProblem(request["source"])
            else:
                self._problem = ExampleProblem(request["callable"], request["examples"])
        self._outline = Outline(self._problem, self._device)
        return self._outline.describe() | {"device": self._device.info | {"size_limit": request["size_limit"]}}

    def footprint(self, request: Message) -> Message:
        return self._outline.footprint(request["sizes"])

    def blueprint(self, request: Message) -> Message:
        probe = request["probe"]
        with foreign_code():
            constants = self._problem.at(probe["sizes"]).constants
            instance = self._instance(probe, [])
            slow = sum(slot.master.numel() for slot in instance.slots) >= _native.LARGE_TENSOR
            recipe = Recipe(self._init_arguments(probe), slow, self._form(probe)[0], constants)
            return {"recipe": cloudpickle.dumps(recipe), "slots": instance.description}

    def run(self, request: Message) -> Message:
        probe, setup, name = request["probe"], request["setup"], request["variant"]
        reply: Message = {"seen": {}}
        try:
            with foreign_code():
                if name == "independent":
                    reply["results"] = self._exporter.export({}, self._independent(probe, setup), {})
                else:
                    self._answer(probe, setup, name, reply)
        except Failed as failed:
            reply["failure"] = failed.encode()
        if self._device.is_gpu and "failure" not in reply and _reserved_bytes() > 1 << 29:
            torch.cuda.empty_cache()
        return reply

    def seal(self, request: Message) -> Message:
        return {"inputs": seal(request["inputs"], request["key"], self._device)}

    def _answer(self, probe: Message, setup: Message, name: str, reply: Message) -> None:
        inputs = self._inputs(probe)
        if name == "plain":
            copies = self._device.export(list(inputs.values()))
            reply["inputs"] = [{"label": label, "tensor": copy} for label, copy in zip(inputs, copies, strict=True)]
        outputs, others = self._call(probe, setup, name, inputs, reply["seen"])
        if name in WIDE:
            inputs.clear()
            # Rounding a large truth to fp32 costs a quarter of the yardstick's floor, and halves its memory.
            for label, one in outputs.items():
                if one.dtype == torch.float64 and one.numel() >= _native.LARGE_TENSOR and not reply["seen"]["fp64"]:
                    outputs[label] = one.float()
        reply["results"] = self._exporter.export(outputs, others, inputs)

    def _independent(self, probe: Message, setup: Message) -> Labelled:
        def truth(plant: Message | None) -> Labelled:
            changed = probe | {"plant": plant}
            outputs, others = self._call(changed, setup, "truth", self._inputs(changed), {})
            # The next run writes to the same buffers.
            return {label: one.clone() for label, one in (outputs | others).items()}

        planted, without = truth(probe["plant"]), truth(None)
        high, low = (truth(probe["plant"] | {"value": value}) for value in (1e4, -1e4))
        return {
            label: torch.where((high[label] == usual) & (low[label] == usual), usual, planted[label])
            for label, usual in without.items()
        }

    def _form(self, probe: Message) -> tuple[list[Any], int]:
        """The arguments without their tensors, and the size of the largest. They are drawn once for each shape."""
        key = repr(probe["sizes"])
        if key not in self._forms:
            self._device.seed(0)
            arguments, tensors = take_tensors(self._outline.arguments(probe["sizes"]))
            self._forms[key] = arguments, max((tensor.numel() for tensor in tensors), default=0)
        return self._forms[key]

    def _instance(self, probe: Message, refills: list[Any]) -> Instance:
        init_arguments = self._init_arguments(probe)

        def build() -> Instance:
            model_class = self._problem.at(probe["sizes"]).model_class
            self._device.seed(probe["model_seed"])
            return Instance(build_model(model_class, pickle.loads(init_arguments)), self._device.place, refills)

        # A new shape needs a new model only if it changes the constructor's arguments.
        return self._instances.get((init_arguments, probe["model_seed"], repr(refills)), build)

    def _init_arguments(self, probe: Message) -> bytes:
        key = repr((probe["sizes"], probe["model_seed"]))
        if key not in self._pickled:
            variation = self._problem.at(probe["sizes"])
            self._device.seed(probe["model_seed"])
            self._pickled[key] = cloudpickle.dumps(variation.get_init_inputs())
        return self._pickled[key]

    def _inputs(self, probe: Message) -> Labelled:
        large = self._form(probe)[1] >= _MANY_ELEMENTS
        get_inputs = self._problem.at(probe["sizes"]).get_inputs
        self._device.seed(probe["seed"])
        made = Draws(probe, self._device.place if large else torch.device("cpu")).make_inputs(get_inputs)
        arguments, tensors = take_tensors(made)
        if probe["scenario"] == "mismatched":
            tensors[probe["misfit_input"]] = _lengthened(tensors[probe["misfit_input"]], probe["misfit_axis"])
        inputs = {}
        for label, tensor in zip(label_tensors(arguments, self._problem.argument_names), tensors, strict=True):
            dtype = getattr(torch, probe["dtype"]) if probe["dtype"] and tensor.is_floating_point() else tensor.dtype
            # The candidate gets separate dense tensors, so the reference does too.
            inputs[label] = self._device.take(tensor.detach(), dtype, copy=not large).contiguous()
        return inputs

    def _call(
        self, probe: Message, setup: Message, name: str, inputs: Labelled, seen: Message
    ) -> tuple[Labelled, Labelled]:
        """The outputs, and then the gradients and updated slots. It lays out and changes `inputs` in place."""
        instance = self._instance(probe, setup["refills"])
        types = (getattr(torch, probe["dtype"]),) if probe["dtype"] else ()
        floats = [tensor.dtype for tensor in inputs.values() if tensor.is_floating_point()]
        working = max([*floats, *types], key=lambda dtype: torch.finfo(dtype).eps, default=torch.float32)
        seen["fp64"] = working == torch.float64
        variant = Variant(name, working, self._device.place)
        instance.restore((*types, variant.widened) if variant.widened else types)
        instance.model.train(probe["train"])
        form = self._form(probe)[0]
        for label, hole in zip(inputs, holes_in(form), strict=True):
            tensor = inputs[label]
            changed = (
                variant.change_input(tensor.to(variant.widened or tensor.dtype))
                if tensor.is_floating_point()
                else tensor
            )
            inputs[label] = lay_out(changed, probe["layout"] if name == "plain" else "dense", hole.order)
            del tensor, changed

        differentiate = probe["scenario"] == "gradients"
        leaves = results.gradient_leaves(instance, inputs, setup) if differentiate else {}

        def arguments(tensors: Labelled) -> list[Any]:
            return put_tensors(form, list(tensors.values()))

        # A function may be given a tensor to write to. A model that changes its input merely may.
        writes_inputs = isinstance(self._problem, ExampleProblem)
        watched = list(inputs.values()) if name == "plain" or writes_inputs else []
        before = Fingerprints(watched)
        random_state = self._device.random_state()
        others: Labelled = {}
        try:
            with torch.set_grad_enabled(differentiate), variant.applied(instance.model):
                if probe["scenario"] == "after_training":
                    results.train_once(instance.model, arguments, inputs)
                outputs = results.label_outputs(instance.model(*arguments(inputs)))
                if differentiate:
                    found = results.gradients(outputs, leaves, probe["seed"])
                    others = {label: one for label, one in found.items() if one is not None}
                    seen["no_backward"] = not others
        except BaseException:
            instance.invalidate()
            raise
        seen["random"] = self._device.random_state() != random_state
        after = Fingerprints(watched)
        seen["changed_slots"] = instance.find_changes(instance.fingerprints())
        seen["changed_inputs"] = [list(inputs)[index] for index in after.changes_since(before)]
        seen["peak"] = variant.peak
        seen["changed_flags"] = changed_flags(self._flags)
        others |= {f"input {label}": inputs[label] for label in seen["changed_inputs"] if writes_inputs}
        only = set(seen["changed_slots"]) if name == "plain" else None
        return outputs, others | results.returned_slots(instance, setup, only)


def _reserved_bytes() -> int:
    """As torch.cuda.memory_reserved gives it, in a third of the time."""
    return int(torch.cuda.memory_stats_as_nested_dict()["reserved_bytes"]["all"]["current"])


def _lengthened(tensor: torch.Tensor, axis: int) -> torch.Tensor:
    return torch.cat([tensor, tensor.narrow(axis, 0, 1)], axis) if axis < tensor.dim() else tensor
