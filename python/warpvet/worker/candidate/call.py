"""One probe's call of the candidate, under the monitors, with the hooks of its scenario."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator

import torch

from warpvet import _native
from warpvet.protocol.messages import Answer, RunKernel
from warpvet.worker.devices.base import Device
from warpvet.worker.devices.cuda.queues import has_one_queue, may_hide_streams
from warpvet.worker.devices.heap import Heap
from warpvet.worker.devices.jobs import Fingerprints
from warpvet.worker.devices.torch_internals import without_dispatch_modes
from warpvet.worker.failures import Failed
from warpvet.worker.languages.launches import Launches
from warpvet.worker.languages.table import LANGUAGES
from warpvet.worker.model import results
from warpvet.worker.model.convolutions import quick_convolutions
from warpvet.worker.model.instance import Instance
from warpvet.worker.model.layouts import lay_out
from warpvet.worker.model.recipe import Placeholder, Recipe, placeholders_in, put_tensors
from warpvet.worker.model.results import Exporter, Labelled
from warpvet.worker.model.shared_draws import SharedDraws
from warpvet.worker.monitors.operations import OperationWatch, StepLimit
from warpvet.worker.monitors.profiling import Profiles
from warpvet.worker.monitors.reuse import Reuse
from warpvet.worker.monitors.simulation import Simulation
from warpvet.worker.monitors.streams import StreamWatch
from warpvet.worker.monitors.tamper import TamperWatch
from warpvet.worker.monitors.trace import Trace
from warpvet.worker.narrow_floats import is_narrow, restored
from warpvet.worker.scenarios.base import PendingCall, Scenario


@dataclasses.dataclass
class Monitors:
    """Those that last as long as the worker."""

    heap: Heap
    launches: Launches
    simulation: Simulation
    tamper: TamperWatch
    exporter: Exporter
    profiles: Profiles


class Call:
    """It fills in `answer` as it goes, so that what was seen is kept if the kernel raises."""

    def __init__(
        self,
        monitors: Monitors,
        scenario: Scenario,
        instance: Instance,
        recipe: Recipe,
        request: RunKernel,
        answer: Answer,
    ) -> None:
        self._monitors = monitors
        self._scenario = scenario
        self._device: Device = scenario.device
        self._instance = instance
        self._recipe = recipe
        self._request = request
        self._probe = request.probe
        self._answer = answer
        self._seen = answer.seen
        self._draws = SharedDraws(self._device)
        # Our own work, such as poisoning memory, must not put streams in order that the kernel left apart.
        self._tests_ordering = scenario.other_work != "awaited"
        # Nor may it race with a stream that cannot be waited for, since the kernel does not know of that work.
        self._hides_streams = self._device.is_gpu and may_hide_streams()

    def make(self) -> None:
        heap, scenario, conditions = self._monitors.heap, self._scenario, self._request.conditions
        # One queue can hide no fault of order: a kernel that uses a second stream is started again with more.
        waits = self._hides_streams or (self._tests_ordering and not has_one_queue())
        heap.configure(scenario.placement, conditions.poison or scenario.poison, wait_for_poison=waits)
        for language in LANGUAGES:
            language.choose_config(self._probe.config, scenario.sweeps_configs)
        self._restore(move=heap.guarded)
        self._instance.model.train(self._probe.train)
        given = zip(self._request.inputs, placeholders_in(self._recipe.arguments), strict=True)
        inputs = {one.label: self._receive(one.tensor, placeholder) for one, placeholder in given}
        self._device.note_held([*inputs.values(), *self._instance.model.parameters()])
        if self._tests_ordering or may_hide_streams():
            self._device.synchronize()
        # A muted call follows one with other values, so that no buffer still holds its answer.
        earlier_calls = max(self._probe.earlier_calls, scenario.least_earlier_calls, conditions.muted)
        draw = self._request.setup.draw
        try:
            with (
                scenario.around(),
                quick_convolutions(inputs.values(), scenario.is_rerun or draw != 0),
                self._draws.seeded(self._probe.seed, draw),
            ):
                self._call_and_report(inputs, earlier_calls)
        except BaseException as error:
            self._instance.invalidate()
            # A stray write before a refusal must not be blamed on the next probe.
            if not isinstance(error, Failed) and not self._device.has_faulted():
                self._seen.stray_write = heap.find_stray_write()
            raise

    def _receive(self, tensor: _native.Tensor, placeholder: Placeholder) -> torch.Tensor:
        dense = self._device.take(restored(self._device.view(tensor), placeholder.dtype))
        return lay_out(dense, self._probe.layout, placeholder.order)

    def _restore(self, move: bool = False) -> None:
        types = (getattr(torch, self._probe.dtype),) if self._probe.dtype else ()
        with self._device.in_call():
            self._instance.restore(types, self._request.setup.kept_dtype, move)

    def _call_and_report(self, inputs: Labelled, earlier_calls: int) -> None:
        scenario, seen, setup = self._scenario, self._seen, self._request.setup
        before = Fingerprints(list(inputs.values()))
        if earlier_calls:
            self._call_with_other_values(inputs, earlier_calls)
        weights = [*map(self._instance.current, setup.changed)]
        scenario.before(PendingCall(self._instance.model, inputs, self._extra_call, self._forward, weights))
        if scenario.changes_weights:
            self._instance.accept_changes()
        leaves = (
            results.gradient_leaves(self._instance, inputs, self._recipe.arguments, setup, self._probe.left_out)
            if scenario.differentiates
            else {}
        )
        trace = scenario.start_trace(inputs, self._request.conditions.muted)
        if self._hides_streams and not self._tests_ordering:
            self._device.synchronize()
        scenario.hold_back()

        streams = StreamWatch(self._device, scenario.other_work)
        with self._watched(streams, trace, self._request.conditions.muted) as watch:
            with torch.set_grad_enabled(scenario.differentiates):
                outputs = self._forward(inputs)
                others, between, seen.draws = {}, None, self._draws.so_far
                if scenario.differentiates:
                    with without_dispatch_modes():
                        between = Fingerprints(list(inputs.values()))
                    others = self._backward(outputs, leaves, watch)
        seen.late_work = streams.find_late_work(outputs)
        if self._tests_ordering and (streams.used_other_streams or streams.started_threads):
            seen.may_use_other_streams = True
            seen.needs_all_queues = self._device.is_gpu and has_one_queue()
        watch.settle()
        if sought := self._request.conditions.sought:
            known = outputs | others | {f"input {label}": tensor for label, tensor in inputs.items()}
            seen.store = self._monitors.simulation.stores.find(sought, known.get(sought.label), self._monitors.heap)
        self._monitors.heap.configure()
        # A refused launch that no one asked about leaves a wrong result. Our next operation would raise for it.
        seen.launch_error = self._device.take_launch_error()
        after, slots_after = Fingerprints(list(inputs.values())), self._instance.fingerprints()
        seen.stray_write = self._monitors.heap.find_stray_write() or seen.stray_write

        seen.changed_inputs = [list(inputs)[index] for index in after.changes_since(before)]
        if between is not None:
            by_forward = [list(inputs)[index] for index in between.changes_since(before)]
            seen.changed_by_backward = [label for label in seen.changed_inputs if label not in by_forward]
        seen.changed_slots = self._instance.find_changes(slots_after)
        written = {f"input {label}": inputs[label] for label in setup.returned_inputs}
        scenario.after(outputs | written, streams, seen)
        others |= results.returned_slots(self._instance, setup) | written
        self._answer.results = self._monitors.exporter.export(outputs, others, inputs)

    def _extra_call(self, inputs: Labelled) -> Labelled:
        with self._watched(StreamWatch(self._device)):
            return self._forward(inputs)

    def _call_with_other_values(self, inputs: Labelled, calls: int) -> None:
        real = {label: tensor.clone() for label, tensor in inputs.items()}
        for tensor, placeholder in zip(inputs.values(), placeholders_in(self._recipe.arguments), strict=True):
            if is_narrow(tensor.dtype) and placeholder.keeps != "values":
                tensor.view(torch.uint8).copy_(tensor.view(torch.uint8).flip(list(range(tensor.dim()))))
            elif tensor.is_floating_point() and placeholder.keeps != "values":
                reordered = tensor.flip(list(range(tensor.dim())))
                tensor.copy_(reordered if placeholder.keeps == "range" else reordered.mul_(0.5).add_(0.25))
        streams = StreamWatch(self._device)
        with self._watched(streams), torch.no_grad():
            for _ in range(calls):
                outputs = self._forward(inputs)
        streams.find_late_work(outputs)
        del outputs
        self._seen.stray_write = self._monitors.heap.find_stray_write()
        self._instance.find_changes(self._instance.fingerprints())
        self._restore()
        self._scenario.before_inputs_arrive()
        with self._device.in_call():
            for label, tensor in inputs.items():
                tensor.copy_(real[label])

    @contextlib.contextmanager
    def _watched(
        self, streams: StreamWatch, trace: Trace | None = None, muted: bool = False
    ) -> Iterator[OperationWatch]:
        monitors, probe = self._monitors, self._probe
        # RES-02 reads the problem's own inputs at the stated size.
        is_stated = not probe.sizes and probe.values.pattern == "native" and probe.scenario == "ordinary"
        profiles = monitors.profiles if self._device.is_gpu and is_stated else None
        reuses = (streams.delays_others or streams.delays_readers) and not monitors.launches.records_streams_unseen
        reuse = Reuse(self._device, streams.delays_readers) if reuses else None
        steps = StepLimit(self._request.conditions)
        watch = OperationWatch(monitors.launches, monitors.heap, streams, trace, profiles, steps, reuse)
        monitors.launches.begin(watch.before_launch, muted)
        monitors.launches.before_default_launch = streams.renew_default_delay
        monitors.tamper.in_call = True
        try:
            with streams.watching_threads(), self._device.in_call(), watch:
                yield watch
        finally:
            monitors.tamper.in_call = False
            monitors.tamper.inspect()
            monitors.launches.report(self._seen)
            for language in LANGUAGES:
                language.report(self._seen)
            watch.report(self._seen)
            if not self._device.is_gpu and self._device.runs_kernels:
                monitors.simulation.charge_steps(steps.taken)
            monitors.launches.begin()

    def _forward(self, inputs: Labelled) -> Labelled:
        self._monitors.launches.clock.begin_call()
        self._monitors.simulation.begin_call()
        arguments = put_tensors(self._recipe.arguments, list(inputs.values()))
        return results.label_outputs(self._instance.model(*arguments))

    def _backward(self, outputs: Labelled, leaves: Labelled, watch: OperationWatch) -> Labelled:
        custom = _has_custom_backward(outputs)
        # Autograd has seen only part of what a kernel did, if it launched anything outside such a function.
        launched = self._monitors.launches.count + watch.custom_operations > 0
        found = {}
        self._monitors.launches.clock.begin_call()
        if not watch.launched_outside_autograd and (custom or not launched):
            try:
                found = self._scenario.backward(outputs, leaves, results.incoming_gradients(outputs, self._probe))
            except NotImplementedError:
                pass
            except RuntimeError as error:
                if not re.search("returned an (invalid gradient|incorrect number of gradients)", str(error)):
                    raise
                raise Failed("bad_gradient", str(error)) from None
        self._seen.no_backward = not found
        self._seen.none_gradients = [label for label, gradient in found.items() if gradient is None]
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
