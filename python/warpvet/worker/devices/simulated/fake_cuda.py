"""Makes the CPU pass for a GPU, so that code which checks for one takes the path with its kernels.

Only the problem's and the kernel's code is told so. PyTorch, Triton and warpvet see the truth.
"""

import contextlib
import functools
import sys
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
import torch.utils._device
from torch.multiprocessing.reductions import StorageWeakRef

from warpvet.protocol.messages import DeviceInfo
from warpvet.worker.devices.simulated import fake_streams
from warpvet.worker.devices.simulated.streams import Streams
from warpvet.worker.devices.torch_internals import has_dispatch_mode

HOOKS = """
    torch._C:TensorBase torch.overrides:_get_current_function_mode_stack torch.jit._builtins:_register_builtin
    torch.utils._device:_device_constructors torch.utils._device:DeviceContext
"""
GPU = fake_streams.GPU
_CPU = torch.device("cpu")
_LIBRARIES = ("torch", "triton", "warpvet", "numpy", "einops")
_MORE_FACTORIES = """empty_like zeros_like ones_like full_like rand_like randn_like randint_like normal empty_strided
    from_numpy"""
_METHODS = "new_empty new_zeros new_ones new_full new_tensor new_empty_strided"
# Libraries choose a vendor, and often a configuration, by the GPU's name.
_MODELS = {"sm_90a": "NVIDIA H100", "sm_100a": "NVIDIA B200"}
_IGNORED = "empty_cache set_device init manual_seed manual_seed_all reset_peak_memory_stats"


def _sees_a_gpu() -> bool:
    """Whether our caller's caller is to be told of a GPU."""
    return sys._getframe(2).f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES


def names_gpu(place: Any) -> bool:
    if isinstance(place, str):
        return place.startswith("cuda")
    return type(place) is int or (isinstance(place, torch.device) and place.type == "cuda")


def _storage_of(tensor: torch.Tensor) -> StorageWeakRef | None:
    return StorageWeakRef(tensor.untyped_storage()) if tensor.layout == torch.strided else None


def _is_plain(tensor: torch.Tensor) -> bool:
    return type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided


def _is_in_a_layer() -> bool:
    return str(sys._getframe(2).f_globals.get("__name__")).startswith("torch.nn.modules.")


def _gpu_is_default() -> bool:
    """The innermost `with torch.device(...)` or `torch.set_default_device` decides."""
    modes = reversed(torch.overrides._get_current_function_mode_stack())
    return next((mode.names_gpu for mode in modes if hasattr(mode, "names_gpu")), False)


def pretend(pretended: Callable[..., Any], real: Callable[..., Any]) -> Callable[..., Any]:
    """A function that gives the problem and the kernel one answer, and the libraries another."""

    @functools.wraps(real)
    def answer(*args: Any, **kwargs: Any) -> Any:
        return (pretended if _sees_a_gpu() else real)(*args, **kwargs)

    return answer


class _AnyGenerator(type):
    """Stands for torch.Generator, whose constructor cannot be replaced. Every generator is really the CPU's."""

    def __call__(cls, device: Any = "cpu") -> torch.Generator:
        return torch._C.Generator("cpu" if names_gpu(device) else device)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch._C.Generator)


class _Properties(types.SimpleNamespace):
    pass


# Each of our stand-ins, and what it stands for.
STAND_INS: dict[type, Any] = {
    fake_streams.Stream: torch.cuda.Stream,
    fake_streams.Event: torch.cuda.Event,
    _Properties: getattr(torch._C, "_CudaDeviceProperties", None),
}
# Each function that has been put in the place of one of PyTorch's, and that place, as `module:attribute`.
PLACES: dict[Callable[..., Any], str] = {}


class FakeCuda:
    def __init__(self, info: DeviceInfo, multiprocessors: int) -> None:
        self._on_host: set[StorageWeakRef] = set()
        # A tensor in neither set passes for the GPU's, but may have been made where we did not see it.
        self._on_gpu: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        self._shared: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        # A library's test may give the simulator tensors that it made on the CPU, so only in here are those the host's.
        self.is_in_call = False
        self.streams = fake_streams.Stream.order = Streams()
        # The code and the cause of the runtime's last error, until someone asks for it.
        self.launch_error: tuple[Any, ...] | None = None
        # The candidate's worker sets these.
        self.refuse: Callable[[str], Exception] = RuntimeError
        self.on_address: Callable[[torch.Tensor], object] = id
        self._is_open = True
        self._patches: list[Any] = []
        self._disguise_tensors()
        self._redirect_factories()
        self._describe_gpu(info, multiprocessors)
        self._replace_streams()
        self._replace("torch:Generator", _AnyGenerator("Generator", (), {"__module__": "torch"}))

    def close(self) -> None:
        """Puts PyTorch back as it was. A worker never does."""
        self._is_open = False
        while self._patches:
            self._patches.pop().__exit__(None, None, None)

    def _replace(self, place: str, value: Any) -> None:
        self._patches.append(mock.patch(place.replace(":", "."), value))
        self._patches[-1].__enter__()
        if isinstance(value, types.FunctionType):
            PLACES[value] = place

    def is_on_host(self, tensor: torch.Tensor) -> bool:
        """Whether the code under test sent it to the CPU, or made it there."""
        return bool(self._on_host) and _storage_of(tensor) in self._on_host

    def put_on_host(self, tensor: torch.Tensor) -> None:
        if (storage := _storage_of(tensor)) is not None:
            self._on_host = {one for one in self._on_host if not one.expired()} | {storage}

    def put_on_gpu(self, tensor: torch.Tensor) -> None:
        if self._on_host:
            self._on_host -= {_storage_of(tensor)}
        if _is_plain(tensor):
            self._on_gpu.add(tensor.untyped_storage())

    def is_surely_on_gpu(self, tensor: torch.Tensor) -> bool:
        return _is_plain(tensor) and tensor.untyped_storage() in self._on_gpu and not self.is_on_host(tensor)

    @contextlib.contextmanager
    def all_on_gpu(self) -> Iterator[None]:
        on_host, self._on_host = self._on_host, set()
        try:
            yield
        finally:
            self._on_host |= on_host

    def is_shared(self, tensor: torch.Tensor) -> bool:
        """Whether both the host and the GPU can reach it, as they can pinned memory."""
        return tensor.layout == torch.strided and tensor.untyped_storage() in self._shared

    def is_out_of_reach(self, tensor: torch.Tensor) -> bool:
        return self.is_on_host(tensor) and not self.is_shared(tensor)

    def is_pinned(self, tensor: torch.Tensor) -> bool:
        return self.is_on_host(tensor) and self.is_shared(tensor)

    def pin(self, tensor: torch.Tensor) -> torch.Tensor:
        self.put_on_host(tensor)
        self._shared.add(tensor.untyped_storage())
        return tensor

    def _moved(self, tensor: torch.Tensor, to_host: bool, non_blocking: bool = False) -> torch.Tensor:
        if self.is_on_host(tensor) == to_host:
            return tensor
        # A copy to or from pageable memory makes the host wait for its stream.
        if not (non_blocking and self.is_pinned(tensor)):
            self.streams.synchronize_current()
        copy = tensor.clone()
        (self.put_on_host if to_host else self.put_on_gpu)(copy)
        return copy

    def _making_on_cpu(self, make: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(make)
        def made(*args: Any, **kwargs: Any) -> Any:
            if not self._is_open:
                # A module that was imported meanwhile may have kept this function.
                return make(*args, **kwargs)
            is_pinned, is_for_gpu = kwargs.pop("pin_memory", False), names_gpu(kwargs.get("device"))
            result = make(*args, **kwargs | ({"device": _CPU} if is_for_gpu else {}))
            if is_pinned:
                return self.pin(result)
            if is_for_gpu:
                self.put_on_gpu(result := self._moved(result, False))
                return result
            takes_device = any(isinstance(one, torch.Tensor) for one in (*args, *kwargs.values()))
            if takes_device and self.is_in_call and _sees_a_gpu() and kwargs.get("device") in ("cpu", _CPU):
                return self._moved(result, True)
            is_new_weight = self.is_in_call and kwargs.get("device") is None and _is_in_a_layer()
            if (
                (_sees_a_gpu() or is_new_weight)
                and not _gpu_is_default()
                and not takes_device
                and result.layout == torch.strided
            ):
                if self.is_in_call:
                    self.put_on_host(result)
                else:
                    self._shared.add(result.untyped_storage())
            return result

        return made

    def _disguise_tensors(self) -> None:
        real: Any = torch._C.TensorBase

        def on_gpu(tensor: torch.Tensor) -> bool:
            return real.is_cpu.__get__(tensor) and not self.is_on_host(tensor)

        def address(tensor: torch.Tensor) -> int:
            self.on_address(tensor)
            return int(real.data_ptr(tensor))

        def to_list(tensor: torch.Tensor) -> Any:
            if on_gpu(tensor):
                self.streams.synchronize_current()
            return real.tolist(tensor)

        def record_stream(tensor: torch.Tensor, stream: fake_streams.Stream) -> None:
            """The modes of a call must see it. The last of them drops it, since the CPU has no such operation."""
            if self.is_in_call and has_dispatch_mode():
                real.record_stream(tensor, torch.Stream(stream.stream_id, 0, 0))

        def to_numpy(tensor: torch.Tensor, *, force: bool = False) -> Any:
            if self.is_in_call and self.is_surely_on_gpu(tensor) and not force:
                raise TypeError("NumPy cannot reach a tensor on cuda:0; call cpu() first")
            return real.numpy(tensor, force=force)

        moved = self._moved

        def to(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
            place = kwargs.get("device", args[0] if args else None)
            if isinstance(place, torch.Tensor) and real.is_cpu.__get__(place):
                return moved(real.to(tensor, *args, **kwargs), self.is_on_host(place))
            if not names_gpu(place):
                result: torch.Tensor = real.to(tensor, *args, **kwargs)
                # A library that names the CPU may have read that from a tensor which passes for the GPU's.
                return moved(result, _sees_a_gpu()) if place in ("cpu", _CPU) else result
            args, kwargs = (args, kwargs | {"device": _CPU}) if "device" in kwargs else ((_CPU, *args[1:]), kwargs)
            return moved(real.to(tensor, *args, **kwargs), False, kwargs.get("non_blocking", False))

        def typed(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
            """A tensor type's name may have come from a tensor on the GPU, and does not say so."""
            result = real.type(tensor, *args, **kwargs)
            if args and getattr(args[0], "is_cuda", None) is False:
                return moved(result, True)
            return moved(result, False) if args and isinstance(args[0], str) else result

        properties: dict[str, Callable[[torch.Tensor], Any]] = {
            "is_cuda": on_gpu,
            "is_cpu": self.is_on_host,
            "device": lambda tensor: GPU if on_gpu(tensor) else real.device.__get__(tensor),
        }
        for name, pretended in properties.items():
            self._replace(f"torch:Tensor.{name}", property(pretend(pretended, getattr(real, name).__get__)))
        methods: dict[str, Callable[..., Any]] = {
            "to": to,
            "type": typed,
            "type_as": lambda tensor, other: to(tensor, other),
            "cuda": lambda tensor, device=None, non_blocking=False, **kwargs: moved(tensor, False, non_blocking),
            "cpu": pretend(lambda tensor, *args, **kwargs: moved(tensor, True), real.cpu),
            "get_device": pretend(lambda tensor: 0 if on_gpu(tensor) else -1, real.get_device),
            "data_ptr": pretend(address, real.data_ptr),
            "tolist": pretend(to_list, real.tolist),
            "numpy": pretend(to_numpy, real.numpy),
            "pin_memory": lambda tensor, *args: tensor if self.is_pinned(tensor) else self.pin(tensor.clone()),
            "is_pinned": pretend(lambda tensor, *args: self.is_pinned(tensor), real.is_pinned),
            "record_stream": record_stream,
        }
        for name, method in (
            methods | {name: self._making_on_cpu(getattr(real, name)) for name in _METHODS.split()}
        ).items():
            self._replace(f"torch:Tensor.{name}", method)

    def _redirect_factories(self) -> None:
        factories = [one.__name__ for one in torch.utils._device._device_constructors()]
        for name in {*factories, *_MORE_FACTORIES.split()} & vars(torch).keys():
            self._replace(f"torch:{name}", self._making_on_cpu(getattr(torch, name)))
            # TorchScript knows PyTorch's functions by their identity.
            torch.jit._builtins._register_builtin(getattr(torch, name), f"aten::{name}")
        self._replace("torch:load", _loading_on_cpu(torch.load))
        context = torch.utils._device.DeviceContext
        real_start = context.__init__

        def start_context(mode: Any, device: Any) -> None:
            mode.names_gpu = names_gpu(device)
            real_start(mode, _CPU if mode.names_gpu else device)

        self._replace("torch.utils._device:DeviceContext.__init__", start_context)
        start = torch.autocast.__init__

        def start_autocast(mode: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any) -> None:
            on_gpu = device_type == "cuda"
            start(mode, "cpu" if on_gpu else device_type, dtype or (torch.float16 if on_gpu else None), *args, **kwargs)

        self._replace("torch:autocast.__init__", start_autocast)

    def _describe_gpu(self, info: DeviceInfo, multiprocessors: int) -> None:
        self.properties = properties = _Properties(
            name=f"{_MODELS[info.arch]} (simulated)",
            major=int(info.arch[3:-2]),
            minor=0,
            total_memory=80 << 30,
            multi_processor_count=multiprocessors,
            max_threads_per_multi_processor=2048,
            max_threads_per_block=1024,
            regs_per_multiprocessor=65536,
            warp_size=32,
            shared_memory_per_block=48 << 10,
            shared_memory_per_block_optin=info.shared_memory_limit,
            shared_memory_per_multiprocessor=info.shared_memory_limit + 1024,
            L2_cache_size=50 << 20,
        )
        answers: dict[str, Any] = dict.fromkeys(_IGNORED.split()) | {
            "is_available": True,
            "is_initialized": True,
            "is_bf16_supported": True,
            "is_current_stream_capturing": False,
            "device_count": 1,
            "current_device": 0,
            "get_device_name": properties.name,
            "get_device_capability": (properties.major, 0),
            "get_device_properties": properties,
            "mem_get_info": (properties.total_memory, properties.total_memory),
            "device": contextlib.nullcontext(),
            "device_of": contextlib.nullcontext(),
        }
        # A module may have kept the real class.
        for name in ("__init__", "__enter__", "__exit__"):
            self._replace(f"torch.cuda:device.{name}", functools.partial(_constant, None))
        # torch.accelerator asks the same of any vendor's device, partly under other names.
        generic = {name: value for name, value in answers.items() if name in torch.accelerator.__all__} | {
            "current_accelerator": torch.device("cuda"),
            "current_device_index": 0,
            "set_device_index": None,
            "device_index": contextlib.nullcontext(),
            "get_memory_info": answers["mem_get_info"],
        }
        # There it is a dictionary of the supported dtypes.
        generic.pop("get_device_capability", None)
        for module, known in ((torch.cuda, answers), (torch.accelerator, generic)):
            for name in known.keys() & vars(module).keys():
                answer = pretend(functools.partial(_constant, known[name]), getattr(module, name))
                self._replace(f"{module.__name__}:{name}", answer)
        for name in ("get_rng_state", "set_rng_state"):
            self._replace(f"torch.cuda:{name}", pretend(functools.partial(_on_cpu, name), getattr(torch.cuda, name)))

    def _replace_streams(self) -> None:
        for module in (torch.cuda, torch.accelerator):
            for name in fake_streams.FUNCTIONS.keys() & vars(module).keys():
                self._replace(f"{module.__name__}:{name}", pretend(fake_streams.FUNCTIONS[name], getattr(module, name)))
        for stand_in in fake_streams.CLASSES:
            self._replace(f"torch.cuda:{stand_in.__name__}", stand_in)
        self._replace("torch.cuda:CUDAGraph.__new__", functools.partial(self._refuse, "CUDAGraph"))

    def _refuse(self, name: str, *args: Any, **kwargs: Any) -> None:
        raise self.refuse(f"the simulator does not support torch.cuda.{name}")


def _loading_on_cpu(load: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(load)
    def loaded(file: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        return load(file, _CPU if map_location is None or names_gpu(map_location) else map_location, *args, **kwargs)

    return loaded


def _on_cpu(name: str, *args: Any, **kwargs: Any) -> Any:
    """The GPU's default generator is the CPU's."""
    return getattr(torch, name)(*(one for one in (*args, *kwargs.values()) if isinstance(one, torch.Tensor)))


def _constant(value: Any, /, *args: Any, **kwargs: Any) -> Any:
    return value
