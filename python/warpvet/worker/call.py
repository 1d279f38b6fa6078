"""One probe's call of the candidate, with the scenario that the probe asks for."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator

import torch

from warpvet import _native
from warpvet.worker import Message, results
from warpvet.worker.autotune import Autotuning
from warpvet.worker.device import Device, Fingerprints
from warpvet.worker.failures import Failed
from warpvet.worker.heap import Heap
from warpvet.worker.instance import Instance
from warpvet.worker.launches import Launches
from warpvet.worker.layouts import lay_out
from warpvet.worker.monitor import Monitor
from warpvet.worker.profiling import Profiles
from warpvet.worker.queues import has_one_queue
from warpvet.worker.recipe import Hole, Recipe, holes_in, put_tensors
from warpvet.worker.results import Exporter, Labelled
from warpvet.worker.simulation import Simulation
from warpvet.worker.tamper import TamperWatch
from warpvet.worker.timing import Timing
from warpvet.worker.trace import Trace


@dataclasses.dataclass
class Instruments:
    device: Device
    heap: Heap
    launches: Launches
    simulation: Simulation
    autotuning: Autotuning
    tamper: TamperWatch
    exporter: Exporter
    profiles: Profiles


class Call:
    def __init__(
        self, tools: Instruments, instance: Instance, recipe: Recipe, request: Message, reply: Message
    ) -> None:
        self._tools = tools
        self._device = tools.device
        self._instance = instance
        self._recipe = recipe
        self._request = request
        self._probe = request["probe"]
        self._scenario = self._probe["scenario"]
        self._reply = reply
        self._seen = reply["seen"]

    def make(self) -> None:
        tools, guarded = self._tools, self._scenario.startswith("guard_")
        late = self._scenario in ("late_input", "late_output")
        # A poison makes a write of zeros show in a trace.
        poison = self._request["poison"] or (0xFF if self._scenario == "traced" else 0)
        tools.heap.configure(self._scenario if guarded else "roomy", poison, wait_for_poison=late)
        tools.autotuning.begin(self._probe["config"], sweep=self._scenario == "tuning")
        self._restore(move=guarded)
        self._instance.model.train(self._probe["train"])
        given = zip(self._request["inputs"], holes_in(self._recipe.arguments), strict=True)
        inputs = {one["label"]: self._receive(one["tensor"], hole) for one, hole in given}
        if late or not has_one_queue():
            self._device.synchronize()
        try:
            with torch.cuda.stream(torch.cuda.Stream()) if self._scenario == "late_input" else contextlib.nullcontext():
                # A muted call follows one with other values, so that no buffer still holds its answer.
                self._call_and_report(inputs, max(self._probe["earlier_calls"], late, self._request["muted"]))
        except BaseException as error:
            self._instance.invalidate()
            # A stray write before a refusal must not be laid to the next probe.
            if not isinstance(error, Failed) and not self._device.has_faulted():
                self._seen["stray_write"] = tools.heap.find_stray_write()
            raise

    def _receive(self, tensor: _native.Tensor, hole: Hole) -> torch.Tensor:
        return lay_out(self._device.take(self._device.view(tensor)), self._probe["layout"], hole.order)

    def _restore(self, move: bool = False) -> None:
        types = (getattr(torch, self._probe["dtype"]),) if self._probe["dtype"] else ()
        self._instance.restore(types, self._request["setup"]["kept_dtype"], move)

    def _call_and_report(self, inputs: Labelled, earlier_calls: int) -> None:
        tools, setup = self._tools, self._request["setup"]
        before = Fingerprints(list(inputs.values()))
        if earlier_calls:
            self._call_with_other_values(inputs, earlier_calls)
        if self._scenario == "after_training":
            tools.launches.clock.begin_call()
            with self._watched(Timing(self._device, "ordinary"), None, False):
                results.train_once(self._instance.model, self._arguments, inputs)
        differentiate = self._scenario == "gradients"
        leaves = results.gradient_leaves(self._instance, inputs, setup) if differentiate else {}
        trace = Trace(self._device) if self._scenario == "traced" else None
        if trace is not None:
            trace.depends_on_own_work(inputs.values())

        timing = Timing(self._device, self._scenario)
        with self._watched(timing, trace, self._request["muted"]) as monitor, torch.set_grad_enabled(differentiate):
            outputs = self._forward(inputs)
            others = self._backward(outputs, leaves, monitor) if differentiate else {}
        self._seen["late_work"] = timing.find_late_work(outputs)
        if self._scenario.startswith("late_") and (timing.used_other_streams or timing.started_threads):
            self._reply["needs_all_queues"] = has_one_queue()
        monitor.settle()
        tools.heap.configure()
        after, slots_after = Fingerprints(list(inputs.values())), self._instance.fingerprints()
        self._seen["stray_write"] = tools.heap.find_stray_write() or self._seen.get("stray_write")
        if trace is not None:
            # Another thread's PyTorch operations are not seen, and would pass for a kernel.
            hidden = timing.started_threads and not self._seen["launches"]
            self._seen["own_work"] = trace.depends_on_own_work(outputs.values()) and not hidden

        self._seen["changed_inputs"] = [list(inputs)[index] for index in after.changes_since(before)]
        self._seen["changed_slots"] = self._instance.find_changes(slots_after)
        written = {f"input {label}": inputs[label] for label in setup["returned_inputs"]}
        self._reply["results"] = tools.exporter.export(
            outputs, others | results.returned_slots(self._instance, setup) | written, inputs
        )

    def _call_with_other_values(self, inputs: Labelled, calls: int) -> None:
        real = {label: tensor.clone() for label, tensor in inputs.items()}
        for tensor in inputs.values():
            if tensor.is_floating_point():
                tensor.copy_(tensor.flip(list(range(tensor.dim()))).mul_(0.5).add_(0.25))
        timing = Timing(self._device, "ordinary")
        with self._watched(timing, None, False), torch.no_grad():
            for _ in range(calls):
                outputs = self._forward(inputs)
        timing.find_late_work(outputs)
        del outputs
        self._seen["stray_write"] = self._tools.heap.find_stray_write()
        self._instance.find_changes(self._instance.fingerprints())
        self._restore()
        if self._scenario == "late_input":
            timing.delay_current_stream()
        for label, tensor in inputs.items():
            tensor.copy_(real[label])

    @contextlib.contextmanager
    def _watched(self, timing: Timing, trace: Trace | None, muted: bool) -> Iterator[Monitor]:
        tools = self._tools
        # RES-02 reads the problem's own inputs at the stated size.
        is_stated = not self._probe["sizes"] and self._probe["values"]["pattern"] == "native"
        measures = self._device.is_gpu and is_stated and self._scenario == "ordinary"
        monitor = Monitor(self._device, tools.heap, timing, trace, tools.profiles if measures else None)
        tools.launches.begin(monitor.before_launch, muted)
        tools.tamper.in_call = True
        try:
            with timing.watching_threads(), monitor:
                yield monitor
        finally:
            tools.tamper.in_call = False
            tools.tamper.inspect()
            self._seen |= tools.launches.report() | tools.autotuning.report() | dict.fromkeys(monitor.evidence, True)
            self._seen["launches"] += monitor.custom_operations
            tools.launches.begin()

    def _arguments(self, inputs: Labelled) -> list[object]:
        return put_tensors(self._recipe.arguments, list(inputs.values()))

    def _forward(self, inputs: Labelled) -> Labelled:
        self._tools.launches.clock.begin_call()
        self._tools.simulation.begin_call()
        return results.label_outputs(self._instance.model(*self._arguments(inputs)))

    def _backward(self, outputs: Labelled, leaves: Labelled, monitor: Monitor) -> Labelled:
        custom = _has_custom_backward(outputs)
        # Autograd has seen only part of what a kernel did, if it launched anything outside such a function.
        launched = self._tools.launches.count + monitor.custom_operations > 0
        found = {}
        self._tools.launches.clock.begin_call()
        if not monitor.launched_outside_autograd and (custom or not launched):
            try:
                found = results.gradients(outputs, leaves, self._probe["seed"])
            except NotImplementedError:
                pass
            except RuntimeError as error:
                if not re.search("returned an (invalid gradient|incorrect number of gradients)", str(error)):
                    raise
                raise Failed("bad_gradient", str(error)) from None
        self._seen["no_backward"] = not found
        return {
            label: torch.zeros_like(leaves[label]) if gradient is None else gradient
            for label, gradient in found.items()
            if gradient is not None or custom
        }


def _has_custom_backward(outputs: Labelled) -> bool:
    pending = [output.grad_fn for output in outputs.values()]
    seen = set()
    while pending:
        node = pending.pop()
        if node is None or node in seen:
            continue
        if isinstance(node, torch.autograd.function.BackwardCFunction) or "CppNode" in node.name():
            return True
        seen.add(node)
        pending += [following for following, _ in node.next_functions]
    return False
