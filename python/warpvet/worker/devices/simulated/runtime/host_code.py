"""Calls an extension's compiled functions with tensors that are on a CUDA device, as far as C++ can tell.

Each is a twin of a CPU tensor: it has that tensor's shape, and an address from `Memory`. Every operation that the C++
makes on twins is caught, and run on the real tensors.
"""

import contextlib
import ctypes
import functools
import os
import types
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from warpvet.worker.devices.simulated.fake_cuda import FakeCuda
from warpvet.worker.devices.simulated.fake_streams import GPU
from warpvet.worker.devices.simulated.runtime.calls import Runtime
from warpvet.worker.devices.simulated.runtime.memory import view_of
from warpvet.worker.devices.torch_internals import tree_map_only, without_dispatch_modes
from warpvet.worker.model import operations
from warpvet.worker.model.operations import Operation, OperationMode, tensors_in
from warpvet.worker.monitors.host_lines import unwatched

HOOKS = """
    torch._C:_construct_storage_from_data_pointer torch._C:_construct_CUDA_Tensor_From_Storage_And_Metadata
    torch._C:_dispatch_get_all_op_names torch._C:_dispatch_has_kernel_for_dispatch_key torch._C:_get_cudnn_enabled
"""
# These take tensors from both the host and the device.
_MIXING = {"copy", "index", "index_put", "_index_put_impl"}
# The real runtime gives these when it finds no driver or no device.
_NO_GPU = (34, 35, 100)


class HostCode(OperationMode):
    def __init__(self, fake: FakeCuda) -> None:
        super().__init__()
        self._fake = fake
        self.runtime = Runtime(fake)
        # The tensor is kept beside its storage, so that it does not pass for freed while C++ holds its twin.
        self._real: dict[StorageWeakRef, tuple[torch.UntypedStorage, torch.Tensor]] = {}
        self._libraries: list[torch.library.Library] = []
        self._is_running = False

    def load(self, load: Callable[[], Any], path: str) -> Any:
        """`load` imports the library at this path, or registers its operators."""
        before = set(torch._C._dispatch_get_all_op_names())
        with mock.patch.dict(os.environ, WARPVET_RUNTIME=str(self.runtime.address.value)):
            loaded = load()
        swap_guard = functools.partial(ctypes.PyDLL(path).warpvet_swap_device_guard, self.runtime.address)
        for name, function in list(vars(loaded).items()) if isinstance(loaded, types.ModuleType) else ():
            # Python loads a library once, so an earlier pretence may have wrapped these.
            function = function.args[-1] if isinstance(function, functools.partial) else function
            if isinstance(function, types.BuiltinFunctionType):
                setattr(loaded, name, functools.partial(self._call, swap_guard, function))
            elif isinstance(function, type):
                raise self._fake.refuse(f"the simulator does not support classes of an extension, such as {name}")
        for name in set(torch._C._dispatch_get_all_op_names()) - before:
            self._serve_operator(name, swap_guard)
        return loaded

    def _serve_operator(self, name: str, swap_guard: Callable[[], object]) -> None:
        """Python's tensors are really on the CPU, so that is where the operator's CUDA kernel must be found."""
        has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, name)
        if not any(map(has_kernel, ("CUDA", "CompositeImplicitAutograd", "CompositeExplicitAutograd"))):
            return
        namespace, _, rest = name.partition("::")
        packet, _, overload = rest.partition(".")
        operator = getattr(getattr(getattr(torch.ops, namespace), packet), overload or "default")
        kernel = functools.partial(operator.redispatch, torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA))
        self._libraries.append(torch.library.Library(namespace, "IMPL"))
        self._libraries[-1].impl(rest, functools.partial(self._call, swap_guard, kernel), "CPU")

    def _call(self, swap_guard: Callable[[], object], function: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = self._call_with_twins(swap_guard, function, args, kwargs)
        # Until now a freed tensor has kept its values, as PyTorch's allocator would leave them.
        self._real = {twin: real for twin, real in self._real.items() if not twin.expired()}
        return result

    def _call_with_twins(self, swap_guard: Callable[[], object], function: Any, args: Any, kwargs: Any) -> Any:
        twins = {id(one): self._twin_of(one) for one in tensors_in((args, kwargs))}
        originals = {id(twins[id(one)]): one for one in tensors_in((args, kwargs))}
        args, kwargs = tree_map_only(torch.Tensor, lambda one: twins[id(one)], (args, kwargs))
        with self._running(swap_guard):
            result = function(*args, **kwargs)
        return tree_map_only(torch.Tensor, lambda one: originals.get(id(one), self._real_of(one)), result)

    @contextlib.contextmanager
    def _running(self, swap_guard: Callable[[], object]) -> Iterator[None]:
        if self._is_running:
            yield
            return
        uses_cudnn = torch._C._get_cudnn_enabled()
        self._is_running = True
        swap_guard()
        # Otherwise PyTorch would choose cuDNN's operators for the twins, and the CPU has none of them.
        torch._C._set_cudnn_enabled(False)
        try:
            with unwatched(), self:
                yield
        except torch.AcceleratorError as error:
            if getattr(error, "error_code", 0) in _NO_GPU:
                raise self._fake.refuse(
                    "the kernel uses CUDA in a way that the simulator cannot stand in for"
                ) from None
            raise
        finally:
            torch._C._set_cudnn_enabled(uses_cudnn)
            swap_guard()
            self._is_running = False
            cause, self.runtime.error = self.runtime.error, None
            if cause is not None:
                raise cause from None

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        if self.runtime.is_answering:
            return operation(*args, **kwargs)
        given = list(tensors_in((args, kwargs)))
        name, place = operations.name_of(operation), kwargs.get("device")
        on_gpu = any(one.is_cuda for one in given)
        if on_gpu and name not in _MIXING and any(not one.is_cuda and one.dim() for one in given):
            raise RuntimeError(f"{name} is given tensors on both cuda:0 and cpu")
        if name in ("record_stream", "is_pinned"):
            return name == "is_pinned" and self.runtime.memory.find(given[0].data_ptr()) is not None or None
        if on_gpu and not torch._C._dispatch_has_computed_kernel_for_dispatch_key(operation.name(), "CPU"):
            raise self._fake.refuse(f"the kernel calls PyTorch's {name}, which runs only on a GPU")
        to_gpu = on_gpu if place is None else place.type == "cuda"
        is_pinned = bool(kwargs.get("pin_memory")) or name == "_pin_memory"
        kwargs = (
            kwargs
            | ({"device": torch.device("cpu")} if place else {})
            | ({"pin_memory": False} if "pin_memory" in kwargs else {})
        )
        reals = {id(one): self._real_of(one) for one in given}
        real_args, real_kwargs = tree_map_only(torch.Tensor, lambda one: reals[id(one)], (args, kwargs))
        result = real_args[0].clone() if name == "_pin_memory" else operation(*real_args, **real_kwargs)
        sources = {id(reals[id(one)]): one for one in given}
        if on_gpu and not to_gpu:
            self._fake.streams.synchronize_current()
        return tree_map_only(
            torch.Tensor, lambda one: self._place(one, sources.get(id(one)), to_gpu, is_pinned), result
        )

    def _place(self, result: torch.Tensor, source: torch.Tensor | None, to_gpu: bool, is_pinned: bool) -> torch.Tensor:
        """`source` is the argument that an operation has changed in place."""
        if source is not None:
            if source.is_cuda and (source.shape, source.stride()) != (result.shape, result.stride()):
                with without_dispatch_modes():
                    source.data = self._twin_of(result)
            return source
        if to_gpu:
            self._fake.put_on_gpu(result)
            return self._twin_of(result)
        (self._fake.pin if is_pinned else self._fake.put_on_host)(result)
        return self._twin_of(result) if is_pinned else result

    def _twin_of(self, real: torch.Tensor) -> torch.Tensor:
        if real.layout != torch.strided:
            raise self._fake.refuse("the simulator cannot give an extension a sparse tensor")
        if not real.is_cpu or self._fake.is_out_of_reach(real):
            return real
        address, size = self.runtime.memory.expose(real, self._fake.is_shared(real)), real.untyped_storage().nbytes()
        if self._fake.is_on_host(real):
            return real
        form = {
            "size": real.shape,
            "stride": real.stride(),
            "storage_offset": real.storage_offset(),
            "dtype": real.dtype,
        }
        storage = torch._C._construct_storage_from_data_pointer(address, GPU, size)
        self._real[StorageWeakRef(storage)] = real.untyped_storage(), real
        twin: torch.Tensor = torch._C._construct_CUDA_Tensor_From_Storage_And_Metadata(form, storage)
        return twin

    def _real_of(self, twin: torch.Tensor) -> torch.Tensor:
        if not twin.is_cuda:
            return twin
        storage, _ = self._real.get(StorageWeakRef(twin.untyped_storage()), (None, None))
        offset = int(twin.storage_offset())
        if storage is None:
            # It was made by from_blob.
            place = self.runtime.memory.find(twin.untyped_storage().data_ptr())
            if place is None:
                raise RuntimeError("a CUDA tensor is made over memory that is not the device's")
            storage, offset = place.storage, offset + place.offset // twin.element_size()
        return view_of(storage, twin.dtype, offset, tuple(twin.shape), twin.stride())
