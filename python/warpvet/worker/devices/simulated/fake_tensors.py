"""Makes tensors say that they are on the GPU, and makes on the CPU those that are asked for there."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.utils._device

from warpvet.worker.devices.simulated import fake_streams
from warpvet.worker.devices.simulated.fake_streams import GPU
from warpvet.worker.devices.simulated.patches import CPU, Patches, names_gpu, pretend, sees_a_gpu
from warpvet.worker.devices.simulated.residence import Residence
from warpvet.worker.devices.torch_internals import has_dispatch_mode

_MORE_FACTORIES = """empty_like zeros_like ones_like full_like rand_like randn_like randint_like normal empty_strided
    from_numpy"""
_METHODS = "new_empty new_zeros new_ones new_full new_tensor new_empty_strided"


def disguise_tensors(places: Residence, patches: Patches) -> None:
    real: Any = torch._C.TensorBase

    def on_gpu(tensor: torch.Tensor) -> bool:
        return real.is_cpu.__get__(tensor) and not places.is_on_host(tensor)

    def address(tensor: torch.Tensor) -> int:
        places.on_address(tensor)
        return int(real.data_ptr(tensor))

    def to_list(tensor: torch.Tensor) -> Any:
        if on_gpu(tensor):
            places.streams.synchronize_current()
        return real.tolist(tensor)

    def record_stream(tensor: torch.Tensor, stream: fake_streams.Stream) -> None:
        """The modes of a call must see it. The last of them drops it, since the CPU has no such operation."""
        if places.is_in_call and has_dispatch_mode():
            real.record_stream(tensor, torch.Stream(stream.stream_id, 0, 0))

    def to_numpy(tensor: torch.Tensor, *, force: bool = False) -> Any:
        if places.is_in_call and places.is_surely_on_gpu(tensor) and not force:
            raise TypeError("NumPy cannot reach a tensor on cuda:0; call cpu() first")
        return real.numpy(tensor, force=force)

    moved = places.moved

    def to(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        place = kwargs.get("device", args[0] if args else None)
        if isinstance(place, torch.Tensor) and real.is_cpu.__get__(place):
            return moved(real.to(tensor, *args, **kwargs), places.is_on_host(place))
        if not names_gpu(place):
            result: torch.Tensor = real.to(tensor, *args, **kwargs)
            # A library that names the CPU may have read that from a tensor which passes for the GPU's.
            return moved(result, sees_a_gpu()) if place in ("cpu", CPU) else result
        args, kwargs = (args, kwargs | {"device": CPU}) if "device" in kwargs else ((CPU, *args[1:]), kwargs)
        return moved(real.to(tensor, *args, **kwargs), False, kwargs.get("non_blocking", False))

    def typed(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        """A tensor type's name may have come from a tensor on the GPU, and does not say so."""
        result = real.type(tensor, *args, **kwargs)
        if args and getattr(args[0], "is_cuda", None) is False:
            return moved(result, True)
        return moved(result, False) if args and isinstance(args[0], str) else result

    properties: dict[str, Callable[[torch.Tensor], Any]] = {
        "is_cuda": on_gpu,
        "is_cpu": places.is_on_host,
        "device": lambda tensor: GPU if on_gpu(tensor) else real.device.__get__(tensor),
    }
    for name, pretended in properties.items():
        patches.replace(f"torch:Tensor.{name}", property(pretend(pretended, getattr(real, name).__get__)))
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
        "pin_memory": lambda tensor, *args: tensor if places.is_pinned(tensor) else places.pin(tensor.clone()),
        "is_pinned": pretend(lambda tensor, *args: places.is_pinned(tensor), real.is_pinned),
        "record_stream": record_stream,
    }
    for name, method in (
        methods | {name: _making_on_cpu(places, patches, getattr(real, name)) for name in _METHODS.split()}
    ).items():
        patches.replace(f"torch:Tensor.{name}", method)


def redirect_factories(places: Residence, patches: Patches) -> None:
    factories = [one.__name__ for one in torch.utils._device._device_constructors()]
    for name in {*factories, *_MORE_FACTORIES.split()} & vars(torch).keys():
        patches.replace(f"torch:{name}", _making_on_cpu(places, patches, getattr(torch, name)))
        # TorchScript knows PyTorch's functions by their identity.
        torch.jit._builtins._register_builtin(getattr(torch, name), f"aten::{name}")
    patches.replace("torch:load", _loading_on_cpu(torch.load))
    context = torch.utils._device.DeviceContext
    real_start = context.__init__

    def start_context(mode: Any, device: Any) -> None:
        mode.names_gpu = names_gpu(device)
        real_start(mode, CPU if mode.names_gpu else device)

    patches.replace("torch.utils._device:DeviceContext.__init__", start_context)
    start = torch.autocast.__init__

    def start_autocast(mode: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any) -> None:
        on_gpu = device_type == "cuda"
        start(mode, "cpu" if on_gpu else device_type, dtype or (torch.float16 if on_gpu else None), *args, **kwargs)

    patches.replace("torch:autocast.__init__", start_autocast)


def _making_on_cpu(places: Residence, patches: Patches, make: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(make)
    def made(*args: Any, **kwargs: Any) -> Any:
        if not patches.are_in_place:
            # A module that was imported meanwhile may have kept this function.
            return make(*args, **kwargs)
        is_pinned, is_for_gpu = kwargs.pop("pin_memory", False), names_gpu(kwargs.get("device"))
        result = make(*args, **kwargs | ({"device": CPU} if is_for_gpu else {}))
        if is_pinned:
            return places.pin(result)
        if is_for_gpu:
            places.put_on_gpu(result := places.moved(result, False))
            return result
        takes_device = any(isinstance(one, torch.Tensor) for one in (*args, *kwargs.values()))
        if takes_device and places.is_in_call and sees_a_gpu() and kwargs.get("device") in ("cpu", CPU):
            return places.moved(result, True)
        is_new_weight = places.is_in_call and kwargs.get("device") is None and _is_in_a_layer()
        if (
            (sees_a_gpu() or is_new_weight)
            and not _gpu_is_default()
            and not takes_device
            and result.layout == torch.strided
        ):
            if places.is_in_call:
                places.put_on_host(result)
            else:
                places.share(result)
        return result

    return made


def _loading_on_cpu(load: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(load)
    def loaded(file: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        return load(file, CPU if map_location is None or names_gpu(map_location) else map_location, *args, **kwargs)

    return loaded


def _is_in_a_layer() -> bool:
    return str(sys._getframe(2).f_globals.get("__name__")).startswith("torch.nn.modules.")


def _gpu_is_default() -> bool:
    """The innermost `with torch.device(...)` or `torch.set_default_device` decides."""
    modes = reversed(torch.overrides._get_current_function_mode_stack())
    return next((mode.names_gpu for mode in modes if hasattr(mode, "names_gpu")), False)
