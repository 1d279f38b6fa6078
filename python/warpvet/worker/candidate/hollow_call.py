"""A call of the candidate on tensors too large to exist. Its launches run, and PyTorch's large operations do not."""

import contextlib
import math
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch

from warpvet import _native
from warpvet.protocol.messages import Conditions, Observations, RunKernel
from warpvet.worker.candidate.call import Monitors
from warpvet.worker.devices import torch_internals
from warpvet.worker.devices.base import Device, hollow_on_host
from warpvet.worker.devices.torch_internals import tree_map_only
from warpvet.worker.failures import Abandoned, Failed
from warpvet.worker.model import operations, results
from warpvet.worker.model.operations import Operation, OperationMode, tensors_in
from warpvet.worker.model.recipe import Placeholder, Recipe, placeholders_in, put_tensors
from warpvet.worker.monitors.operations import StepLimit
from warpvet.worker.scenarios.base import Scenario

_LARGEST_REAL = 1 << 20
# Each costs a wait for the GPU, and a deep network has hundreds.
_MOST_TENSORS = 48
# The simulator keeps them all, and a process has addresses for about so many.
_MOST_DECISIVE_TENSORS = 2048
# Mapping terabytes takes a GPU's driver longer than the timeout, and stalls every other check.
_MOST_GIB = 512
_MOST_FILLED_BYTES = 1 << 28
_POISON = 0xFF
# The elements from a view's first to its last. Each single stride still fits in 32 bits.
_FAR_SPAN = 9 << 28
_NEAR_SPAN = 1 << 24
# In seconds. A longer wait may have been mostly for other processes on the GPU.
_SHORT_WAIT = 0.01


class HollowCall(OperationMode):
    def __init__(
        self, monitors: Monitors, scenario: Scenario, request: RunKernel, alive: weakref.WeakSet[torch.UntypedStorage]
    ) -> None:
        """Each hollow storage is added to `alive`."""
        super().__init__()
        self._monitors, self._scenario, self._request, self._alive = monitors, scenario, request, alive
        self._device: Device = scenario.device
        self._steps = StepLimit(Conditions())
        self._count = 0
        self._most_tensors = _MOST_DECISIVE_TENSORS if request.conditions.is_decisive else _MOST_TENSORS
        self._kept: list[torch.Tensor] = []
        self._poisoned: set[int] = set()
        self._small: set[tuple[Operation, str]] = set()
        self._waited = 0.0
        self._reads_values = False

    def make(self, build: Callable[[], torch.nn.Module], recipe: Recipe, seen: Observations) -> None:
        self._monitors.heap.configure()
        self._monitors.simulation.sample_blocks()
        try:
            # Large weights are hollow too.
            with self:
                model = build().train(self._request.probe.train)
            self._steps = StepLimit(self._request.conditions)
            self._monitors.launches.begin(lambda arguments: self._steps.count())
            made = self._call(model, recipe)
            self._monitors.simulation.require_whole_sample()
            self._wait()
            if (error := self._device.take_launch_error()) and self._device.is_gpu:
                raise RuntimeError(error)
            seen.leaves_end_unwritten = any(map(self._leaves_end_unwritten, made))
        except Abandoned as error:
            # The launches until then may have shown an overflow.
            self._wait()
            raise Failed("too_long", str(error)) from None
        finally:
            seen.reads_values = self._reads_values
            self._monitors.launches.begin()
            # Nothing may be reused under a launch that is still running.
            if not self._device.has_faulted():
                self._monitors.heap.find_stray_write()
                is_long = self._device.is_gpu and self._waited > _SHORT_WAIT
                share = _native.share_of_gpu_time(self._device.info.ordinal) if is_long else 1
                seen.seconds = max(self._waited, 0) * share

    def _call(self, model: torch.nn.Module, recipe: Recipe) -> list[torch.Tensor]:
        given = list(zip(self._request.inputs, placeholders_in(recipe.arguments), strict=True))
        inputs = [self._input(self._device.view(one.tensor), placeholder) for one, placeholder in given]
        leaves: list[torch.Tensor] = [weight for weight in model.parameters() if weight.requires_grad]
        for tensor, (_, placeholder) in zip(inputs, given, strict=True):
            if (
                self._scenario.differentiates
                and placeholder.differentiable
                and placeholder.dtype is None
                and tensor.is_floating_point()
            ):
                leaves.append(tensor.requires_grad_())
        # Waits until here were for other checks' turns on the GPU.
        self._waited = 0.0
        # A kernel may wait for its own launches, and then we have nothing left to wait for.
        with self._counting_waits(1), self, torch.set_grad_enabled(self._scenario.differentiates):
            outputs = results.label_outputs(model(*put_tensors(recipe.arguments, inputs)))
            incoming = {label: torch.zeros_like(one) for label, one in outputs.items() if one.requires_grad}
            found = results.gradients(outputs, {str(at): leaf for at, leaf in enumerate(leaves)}, incoming)
        return list(tensors_in([outputs, found]))

    def _input(self, usual: torch.Tensor, placeholder: Placeholder) -> torch.Tensor:
        """One whose shape has not grown keeps its values."""
        shape, layout = placeholder.shape + usual.shape[len(placeholder.shape) :], self._request.probe.layout
        order = placeholder.order or tuple(range(len(shape)))
        form = torch.empty_permuted(shape, order, dtype=usual.dtype, device="meta")
        if layout != "dense" and usual.is_floating_point() and usual.dim() > 1:
            span = _NEAR_SPAN if self._request.conditions.near_strides else _FAR_SPAN
            return self._materialise(_with_far_stride(form, layout, span), self._device.place)
        tensor = self._materialise(form, self._device.place)
        if tensor.shape == usual.shape:
            return tensor.copy_(usual)
        # Lengths and masks of zero would leave the kernel nothing to do.
        is_filled = not usual.is_floating_point() and usual.numel() > 0 and tensor.nbytes <= _MOST_FILLED_BYTES
        return tensor.fill_(usual.max().item()) if is_filled else tensor

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        if operation.is_view or torch.Tag.inplace_view in operation.tags:
            return operation(*args, **kwargs)
        self._steps.count()
        if operation.namespace not in ("aten", "prims"):
            on_gpu = self._device.runs_cuda_kernel_of(operation)
            if not torch_internals.has_backend_kernel(operation, on_gpu):
                return operation(*args, **kwargs)
            with self:
                return torch_internals.run_backend_kernel(operation, on_gpu, args, kwargs)
        with self._counting_waits(-1):
            return self._run_for_pytorch(operation, args, kwargs)

    def _run_for_pytorch(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        # A loop on the host repeats its operations, and a meta one can take milliseconds.
        likeness = operation, repr(tree_map_only(torch.Tensor, lambda one: (one.shape, one.dtype), (args, kwargs)))
        if likeness in self._small:
            return operation(*args, **kwargs)
        taken = list(tensors_in((args, kwargs)))
        forms = {id(one): torch.empty_strided(one.shape, one.stride(), dtype=one.dtype, device="meta") for one in taken}
        form_args, form_kwargs = tree_map_only(torch.Tensor, lambda one: forms[id(one)], (args, kwargs))
        try:
            result = operation(*form_args, **form_kwargs | ({"device": "meta"} if "device" in kwargs else {}))
        except (NotImplementedError, RuntimeError):
            # Its result's shape depends on values.
            self._reads_values = True
            if any(map(_is_large, taken)):
                raise
            return operation(*args, **kwargs)
        if not any(map(_is_large, [*taken, *tensors_in(result)])):
            self._small.add(likeness)
            return operation(*args, **kwargs)
        originals = {id(forms[id(one)]): one for one in taken}
        # PyTorch would have written these.
        written = [originals[id(form)] for form in tensors_in(result) if id(form) in originals]
        self._poisoned -= {one.untyped_storage().data_ptr() for one in written}
        place = kwargs.get("device") or (max(taken, key=torch.numel).device if taken else torch.device("cpu"))
        fill = _POISON if operations.name_of(operation) in operations.EMPTY else 0
        return tree_map_only(
            torch.Tensor,
            lambda form: originals[id(form)] if id(form) in originals else self._materialise(form, place, fill),
            result,
        )

    def _materialise(self, form: torch.Tensor, place: torch.device, fill: int = 0) -> torch.Tensor:
        span = 1 + sum((size - 1) * stride for size, stride in zip(form.shape, form.stride(), strict=True))
        if span <= _LARGEST_REAL or form.numel() == 0:
            return torch.empty_strided(form.shape, form.stride(), dtype=form.dtype, device=place).zero_()
        self._count += 1
        if self._count > self._most_tensors:
            raise Abandoned(f"it makes over {self._most_tensors:,} large tensors")
        size = span * form.element_size()
        if size > _MOST_GIB << 30:
            raise Abandoned(f"it makes a tensor of over {_MOST_GIB} GiB")
        self._wait()
        memory = self._device.hollow(size, fill) if place.type == "cuda" else hollow_on_host(size)
        # The simulator knows a tensor's stores by their addresses. A GPU may use those again, which saves mapping.
        if not self._device.is_gpu:
            self._kept.append(memory)
        self._alive.add(memory.untyped_storage())
        self._poisoned.discard(memory.data_ptr())
        if fill:
            self._poisoned.add(memory.data_ptr())
        return torch.empty(0, dtype=form.dtype, device=memory.device).set_(
            memory.untyped_storage(), 0, form.shape, form.stride()
        )

    def _wait(self) -> None:
        """Only the wait for the GPU is timed, since compiling and mapping say nothing of a larger call."""
        started = time.monotonic()
        self._device.synchronize()
        self._waited += time.monotonic() - started

    @contextlib.contextmanager
    def _counting_waits(self, sign: int) -> Iterator[None]:
        """With a sign of -1 it takes out again those of a part, such as the waits for the driver's locks."""
        started = self._monitors.launches.clock.blocked_seconds()
        try:
            yield
        finally:
            self._waited += sign * (self._monitors.launches.clock.blocked_seconds() - started)

    def _leaves_end_unwritten(self, result: torch.Tensor) -> bool:
        start = result.untyped_storage().data_ptr()
        if start not in self._poisoned or result.numel() == 0:
            return False
        last = result.detach()[(-1,) * result.dim()]
        if self._device.is_gpu:
            return result.is_cuda and bool((last.cpu().reshape(1).view(torch.uint8) == _POISON).all())
        # The few blocks that ran need not own the end. But a count that has wrapped leaves most of a tensor unwritten.
        return not self._monitors.simulation.stores.reaches(start + (last.data_ptr() - start) // 4, last.data_ptr())


def _is_large(tensor: torch.Tensor) -> bool:
    return tensor.numel() > _LARGEST_REAL


def _with_far_stride(form: torch.Tensor, layout: str, span: int) -> torch.Tensor:
    """The first axis of a padded view gets it, and the last of a transposed one."""
    axis = 0 if layout == "padded" else form.dim() - 1
    others = [size for at, size in enumerate(form.shape) if at != axis]
    strides = [math.prod(others[at + 1 :]) for at in range(len(others))]
    strides.insert(axis, max(span // max(form.size(axis) - 1, 2) // 16 * 16, math.prod(others)))
    return torch.empty_strided(form.shape, strides, dtype=form.dtype, device="meta")
