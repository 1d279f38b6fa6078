"""Gives PyTorch's operations, which really run on the CPU, the place and the order that they would have on a GPU."""

import contextlib
import functools
import math
import threading
from collections.abc import Callable
from typing import Any

import torch

from warpvet.worker.devices.simulated.fake_cuda import FakeCuda
from warpvet.worker.devices.torch_internals import (
    arguments_by_name,
    has_python_cuda_kernel,
    in_this_thread,
    is_in_backward,
    run_backend_kernel,
    tree_map_only,
)
from warpvet.worker.model import operations
from warpvet.worker.model.operations import Operation, OperationMode, tensors_in

# The host waits for these, since it needs their results or their sizes.
_WAITS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
# These may be copies by the driver, after which PyTorch does not ask whether a launch has failed.
_COPIES = {"copy", "clone", "_to_copy", "_local_scalar_dense", "lift_fresh", "detach", "set"}
_ON_ONE_DEVICE = set(
    """cat stack index_select gather scatter scatter_add embedding where masked_fill native_layer_norm native_batch_norm
    native_group_norm""".split()
)


def takes_cuda_path(operation: Operation) -> bool:
    """A library's operator may have a fallback for the CPU, which says nothing about its kernels."""
    return operation.namespace != "aten" and has_python_cuda_kernel(operation)


def follow_new_threads(fake: FakeCuda) -> None:
    """A mode belongs to one thread, so each thread that starts from now on is given its own."""
    start = threading.Thread.start

    def start_followed(thread: threading.Thread) -> None:
        vars(thread)["run"] = in_this_thread(FakeGpuOperations(fake))(thread.run)
        start(thread)

    threading.Thread.start = start_followed  # type: ignore[method-assign, assignment]


class FakeGpuOperations(OperationMode):
    def __init__(self, fake: FakeCuda) -> None:
        super().__init__()
        self._fake = fake

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        is_aten = operation.namespace == "aten"
        if operation is torch.ops.aten.record_stream.default:
            return None
        if is_aten and operation.is_view:
            return operation(*args, **kwargs)
        fake, name = self._fake, operations.name_of(operation)
        given = list(tensors_in((args, kwargs)))
        is_on_host = bool(given) and all(map(fake.is_on_host, given))
        if not is_on_host and takes_cuda_path(operation):
            return run_backend_kernel(operation, True, args, kwargs)
        if not is_aten:
            return operation(*args, **kwargs)
        if is_on_host:
            result = operation(*args, **kwargs)
            for tensor in tensors_in(result):
                fake.put_on_host(tensor)
            return result
        is_on_gpu = any(map(fake.is_surely_on_gpu, given))
        if is_on_gpu and any(fake.is_on_host(one) and one.dim() and one.numel() for one in given):
            _refuse_mixing(operation, name, fake.is_on_host(given[0]))
        result = self._run_on_gpu(operation, name, args, kwargs, given)
        for tensor in tensors_in(result) if is_on_gpu else ():
            if not fake.is_on_host(tensor):
                fake.put_on_gpu(tensor)
        return result

    def _run_on_gpu(self, operation: Operation, name: str, args: Any, kwargs: Any, given: list[torch.Tensor]) -> Any:
        fake = self._fake
        if name in operations.EMPTY or torch.Tag.inplace_view in operation.tags:
            return operation(*args, **kwargs)
        if fake.launch_error and name not in _COPIES and not operations.is_library_product(name):
            error, fake.launch_error = fake.launch_error, None
            raise RuntimeError(f"CUDA error: {error[1]}")
        if not fake.streams.has_delayed_work:
            return operation(*args, **kwargs)
        return self._run_in_order(operation, args, kwargs, [one for one in given if _is_dense(one)])

    def _run_in_order(self, operation: Operation, args: Any, kwargs: Any, given: list[torch.Tensor]) -> Any:
        streams, named = self._fake.streams, arguments_by_name(operation, args, kwargs)
        mutable = [one.name for one in operation._schema.arguments if one.alias_info and one.alias_info.is_write]
        changed = [one for one in tensors_in([named.get(name) for name in mutable]) if _is_dense(one)]
        to_host = any(map(self._fake.is_on_host, changed)) and not named.get("non_blocking")
        if to_host or _makes_host_wait(operation, named):
            streams.synchronize_current()
        with streams.working() as is_delayed:
            written = [(one, one.clone()) for one in changed if is_delayed]
            result = operation(*args, **kwargs)
            if not is_delayed:
                streams.note_prompt(changed)
                return result
            known = {tensor.untyped_storage().data_ptr() for tensor in given}
            fresh = {
                at: streams.keep(one)
                for at, one in enumerate(tensors_in(result))
                if _is_dense(one) and one.untyped_storage().data_ptr() not in known
            }
            written = [(tensor, old) for tensor, old in written if tensor.shape == old.shape]
            written += [
                (one, torch.full_like(one, math.nan if one.is_floating_point() else 0)) for one in fresh.values()
            ]
            # A second run would draw other numbers.
            read = [] if torch.Tag.nondeterministic_seeded in operation.tags else given
            streams.note_delayed(written, read, self._repeating(operation, args, kwargs, changed, fresh))
        return result

    def _repeating(
        self, operation: Operation, args: Any, kwargs: Any, changed: list[torch.Tensor], fresh: dict[int, torch.Tensor]
    ) -> Callable[[], None]:
        def keep(tensor: torch.Tensor) -> torch.Tensor:
            # The driver reads the host's memory before it returns.
            is_staged = self._fake.is_on_host(tensor) and not any(tensor is one for one in changed)
            return tensor.clone() if is_staged else self._fake.streams.keep(tensor)

        args, kwargs = tree_map_only(torch.Tensor, keep, (args, kwargs))
        return functools.partial(_run_into, functools.partial(operation, *args, **kwargs), fresh)


def _refuse_mixing(operation: Operation, name: str, is_first_on_host: bool) -> None:
    """Autograd does not move a gradient back where a tensor was moved, so a backward is left alone."""
    needs_one_device = torch.Tag.pointwise in operation.tags or name in operations.PRODUCTS or name in _ON_ONE_DEVICE
    if (needs_one_device or (name == "index" and is_first_on_host)) and not is_in_backward():
        raise RuntimeError(f"{name} is given tensors on both cuda:0 and cpu")


def _run_into(run: Callable[[], Any], fresh: dict[int, torch.Tensor]) -> None:
    # Its new inputs may be out of range. Its results then stay unwritten, which shows in the output.
    with contextlib.suppress(RuntimeError, IndexError):
        results = list(tensors_in(run()))
        for at, tensor in fresh.items():
            tensor.copy_(results[at])


def _is_dense(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and tensor.is_cpu


def _makes_host_wait(operation: Operation, named: dict[str, Any]) -> bool:
    if "indices" in named and operations.name_of(operation) in ("index", "index_put"):
        return any(index.dtype == torch.bool for index in tensors_in(named["indices"]))
    return not _WAITS.isdisjoint(operation.tags)
