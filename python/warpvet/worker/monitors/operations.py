"""Stands round each of PyTorch's operations during a call of the candidate."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from warpvet.protocol.messages import Conditions, Observations
from warpvet.worker.devices import torch_internals
from warpvet.worker.devices.cuda.queues import may_hide_streams
from warpvet.worker.devices.heap import Heap
from warpvet.worker.devices.torch_internals import tree_map_only
from warpvet.worker.failures import Abandoned, Failed, foreign_code
from warpvet.worker.languages.launches import Launches
from warpvet.worker.model import operations
from warpvet.worker.model.operations import Operation, OperationMode, tensors_in
from warpvet.worker.monitors.profiling import Profiles
from warpvet.worker.monitors.reuse import Reuse
from warpvet.worker.monitors.streams import StreamWatch
from warpvet.worker.monitors.trace import CompiledOperation, Trace

_HALVES = (torch.float16, torch.bfloat16)
_MOST_STEPS = 4096
_MOST_DECISIVE_STEPS = 65_536
_STEPS_AHEAD = 128


class StepLimit:
    """Far past the stated sizes, a loop on the host with a launch for each row would take minutes."""

    def __init__(self, conditions: Conditions) -> None:
        most = _MOST_DECISIVE_STEPS if conditions.is_decisive else _MOST_STEPS
        self._most = most if conditions.far_past_stated else math.inf
        self.taken = 0

    def count(self) -> None:
        self.taken += 1
        if self.taken > self._most:
            raise Abandoned(f"it makes over {self._most:,} launches and operations")


class OperationWatch(OperationMode):
    def __init__(
        self,
        launches: Launches,
        heap: Heap,
        streams: StreamWatch,
        trace: Trace | None,
        profiles: Profiles | None,
        steps: StepLimit,
        reuse: Reuse | None,
    ) -> None:
        super().__init__()
        self._launches = launches
        self._device = launches.device
        self._heap = heap
        self._streams = streams
        self._trace = trace
        self._profiles = profiles
        self._steps = steps
        self._reuse = reuse
        self.evidence: set[str] = set()
        self.custom_operations = 0
        self._library_running = self.launched_outside_autograd = False

    def _count_step(self) -> None:
        self._steps.count()
        if self._steps.taken % _STEPS_AHEAD:
            return
        # The driver spins while its queue is full, and keeps a core from the other checks.
        if self._streams.awaits_others and not self._heap.guarded and not self._device.is_capturing():
            self._device.keep_pace()

    def before_launch(self, arguments: Sequence[Any]) -> None:
        self._count_step()
        self.settle()
        self._streams.before_work()
        if self._reuse is not None and not self._device.is_capturing():
            self._reuse.note_use(tensors_in(list(arguments)))
        if arguments and isinstance(arguments[0], CompiledOperation):
            if self._trace is not None:
                self._trace.before_operation(arguments[0])
            return
        # Inside an autograd.Function, gradients are off.
        self.launched_outside_autograd |= torch.is_grad_enabled()
        if self._trace is not None:
            self._trace.graph_replayed |= any(isinstance(one, torch.cuda.CUDAGraph) for one in arguments)
            self._trace.before_launch(list(tensors_in(list(arguments))))

    def report(self, seen: Observations) -> None:
        for flag in self.evidence:
            setattr(seen, flag, True)
        seen.launches += self.custom_operations

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        if operation.is_view:
            return operation(*args, **kwargs)
        if operation is torch.ops.aten.record_stream.default:
            if self._reuse is not None:
                self._reuse.note_record(args[0], self._device.handle_of(args[1]))
            return operation(*args, **kwargs)
        if self._reuse is None or self._device.is_capturing():
            return self._run_work(operation, args, kwargs)
        given = list(tensors_in((args, kwargs)))
        self._reuse.note_use(given)
        result = self._run_work(operation, args, kwargs)
        self._reuse.note_operation(given, tensors_in(result))
        return result

    def _run_work(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        name = operations.name_of(operation)
        self._count_step()
        self._streams.before_work()
        self._note_precision(name, args, kwargs)
        if operation.namespace not in ("aten", "prims"):
            return self._run_custom(operation, args, kwargs)
        if name in operations.EMPTY and not self._device.is_gpu:
            return self._allocate_on_host(operation, args, kwargs)
        if self._trace is not None:
            return self._trace.run(operation, args, kwargs)
        if self._heap.guarded and name not in operations.EMPTY:
            return self._run_beside_guards(operation, name, args, kwargs)
        return operation(*args, **kwargs)

    def _allocate_on_host(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        result = operation(*args, **kwargs)
        if result.device.type == "cpu":
            self._heap.poison_on_host(result.untyped_storage())
        if self._trace is not None:
            self._trace.note_results(result)
        return result

    def _run_custom(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        """An operation that the candidate registered. It may hold a kernel, or only more of PyTorch."""
        self.custom_operations += 1
        self.settle()
        if self._profiles is not None:
            return self._profiles.run(operation, args, kwargs)
        if self._trace is None:
            return operation(*args, **kwargs)
        self._trace.look(tensors_in((args, kwargs)))
        on_gpu = self._device.runs_cuda_kernel_of(operation)
        if not torch_internals.has_backend_kernel(operation, on_gpu):
            return operation(*args, **kwargs)
        with self:
            return torch_internals.run_backend_kernel(operation, on_gpu, args, kwargs)

    def _note_precision(self, name: str, args: Any, kwargs: Any) -> None:
        if name == "_to_copy" and args[0].dtype == torch.float32 and kwargs.get("dtype") in _HALVES:
            self.evidence.add("narrowing")
        elif name == "copy" and args[0].dtype in _HALVES and getattr(args[1], "dtype", None) == torch.float32:
            self.evidence.add("narrowing")
        elif self._device.is_gpu and operations.is_library_product(name):
            # Benchmarking would choose algorithms by chance, and needs PyTorch's own allocator.
            torch_internals.stop_cudnn_benchmarking()
            backends: Any = torch.backends
            library = (
                backends.cudnn.conv if "conv" in name else backends.cudnn.rnn if "rnn" in name else backends.cuda.matmul
            )
            if library.fp32_precision == "tf32":
                self.evidence.add("tf32")

    def settle(self) -> None:
        """Waits for PyTorch's own kernels, so that a fault of theirs is not laid to the next launch."""
        if self._library_running and not torch.cuda.is_current_stream_capturing():
            self._library_running = False
            with _blaming_the_library():
                self._device.synchronize()

    def _run_beside_guards(self, operation: Operation, name: str, args: Any, kwargs: Any) -> Any:
        """A fault is the candidate's only if it comes from its own launches, so the two never run together."""
        if torch.cuda.is_current_stream_capturing():
            return operation(*args, **kwargs)
        if not self._library_running:
            self._device.synchronize()
        self._library_running = True
        with _blaming_the_library():
            if operations.is_library_product(name) and not torch_internals.is_in_place(operation):
                # cuBLAS and cuDNN read past the ends of their operands, and need aligned workspaces.
                with self._heap.roomy():
                    result = operation(*tree_map_only(torch.Tensor, torch.clone, args), **kwargs)
                result = tree_map_only(torch.Tensor, torch.clone, result)
            else:
                result = operation(*args, **kwargs)
        # Not every launch is announced, and the next may come at once.
        if may_hide_streams() or self._launches.is_in_extension:
            self.settle()
        return result


@contextlib.contextmanager
def _blaming_the_library() -> Iterator[None]:
    try:
        with foreign_code():
            yield
    except Failed as failed:
        raise Failed("library_fault", failed.message) from None
