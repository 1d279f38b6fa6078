"""Gives PyTorch's operations, which really run on the CPU, the place and the order that they would have on a GPU."""

import math
from typing import Any

import torch

from warpvet.worker.devices.simulated.fake_cuda import FakeCuda
from warpvet.worker.devices.torch_internals import arguments_by_name, has_python_cuda_kernel, run_backend_kernel
from warpvet.worker.model import operations
from warpvet.worker.model.operations import Operation, OperationMode, tensors_in

# The host waits for these, since it needs their results or their sizes.
_WAITS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
# These may be copies by the driver, after which PyTorch does not ask whether a launch has failed.
_COPIES = {"copy", "clone", "_to_copy", "_local_scalar_dense", "lift_fresh", "detach", "set"}


def takes_cuda_path(operation: Operation) -> bool:
    """A library's operator may have a fallback for the CPU, which says nothing about its kernels."""
    return operation.namespace != "aten" and has_python_cuda_kernel(operation)


class FakeGpuOperations(OperationMode):
    def __init__(self, fake: FakeCuda) -> None:
        super().__init__()
        self._fake = fake

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        fake, name = self._fake, operations.name_of(operation)
        given = list(tensors_in((args, kwargs)))
        is_on_host = bool(given) and all(map(fake.is_on_host, given))
        if not is_on_host and takes_cuda_path(operation):
            return run_backend_kernel(operation, True, args, kwargs)
        if operation.is_view or operation.namespace != "aten":
            return operation(*args, **kwargs)
        if is_on_host:
            result = operation(*args, **kwargs)
            for tensor in tensors_in(result):
                fake.put_on_host(tensor)
            return result
        if name in operations.EMPTY or torch.Tag.inplace_view in operation.tags:
            return operation(*args, **kwargs)
        if fake.launch_error and name not in _COPIES and not operations.is_library_product(name):
            error, fake.launch_error = fake.launch_error, None
            raise RuntimeError(f"CUDA error: {error[1]}")
        if not fake.streams.begin_work():
            return operation(*args, **kwargs)
        return self._run_delayed(operation, args, kwargs, given)

    def _run_delayed(self, operation: Operation, args: Any, kwargs: Any, given: list[torch.Tensor]) -> Any:
        streams, named = self._fake.streams, arguments_by_name(operation, args, kwargs)
        mutable = [one.name for one in operation._schema.arguments if one.alias_info and one.alias_info.is_write]
        written = [(one, one.clone()) for one in tensors_in([named.get(name) for name in mutable]) if _is_dense(one)]
        result = operation(*args, **kwargs)
        known = {tensor.untyped_storage().data_ptr() for tensor in given if _is_dense(tensor)}
        fresh = [one for one in tensors_in(result) if _is_dense(one) and one.untyped_storage().data_ptr() not in known]
        written += [(one, torch.full_like(one, math.nan if one.is_floating_point() else 0)) for one in fresh]
        streams.note_writes((tensor, old) for tensor, old in written if tensor.shape == old.shape)
        to_host = any(self._fake.is_on_host(tensor) for tensor, _ in written) and not named.get("non_blocking")
        if to_host or _makes_host_wait(operation, named):
            streams.synchronize(streams.current.past)
        return result


def _is_dense(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and tensor.is_cpu


def _makes_host_wait(operation: Operation, named: dict[str, Any]) -> bool:
    if "indices" in named and operations.name_of(operation) in ("index", "index_put"):
        return any(index.dtype == torch.bool for index in tensors_in(named["indices"]))
    return not _WAITS.isdisjoint(operation.tags)
