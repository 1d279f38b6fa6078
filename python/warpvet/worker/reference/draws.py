"""Makes a probe's inputs by standing in for the random draws of get_inputs, so that what it builds on them stays."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from warpvet import _native
from warpvet.protocol.messages import Probe, Values
from warpvet.worker.devices.jobs import filled
from warpvet.worker.devices.torch_internals import tree_map_only
from warpvet.worker.model.structure import is_coded, structure_of
from warpvet.worker.narrow_floats import PACKED, is_narrow, is_ordinary_float, saturated

_NATIVE = {torch.rand: "uniform", torch.rand_like: "uniform", torch.randn: "normal", torch.randn_like: "normal"}
_SHAPED = (torch.Tensor.uniform_, torch.Tensor.normal_, torch.normal)

NATIVE_PROBE = Probe(values=Values(pattern="native"))


class Draws(TorchFunctionMode):
    def __init__(self, probe: Probe, device: torch.device, planted: float | None = None) -> None:
        """`planted` stands in for the value of the probe's plant."""
        super().__init__()
        self._planted = planted
        self._probe = probe
        self._device = device
        self.count = 0
        self.stood_in = False
        # The number of each draw, by the identity of its tensor.
        self.numbers: dict[int, int] = {}

    def make_inputs(self, get_inputs: Callable[[], Any]) -> list[Any]:
        with self._device, self:
            made = get_inputs()
        arguments = list(made) if isinstance(made, list | tuple) else [made]
        self.stood_in = self.count > 0
        return arguments if self.stood_in else list(tree_map_only(torch.Tensor, self._vary_fixed, arguments))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _SHAPED and not any(map(torch.is_tensor, (*args[1:], *kwargs.values()))):
            return self._overwrite(func(*args, **kwargs))
        if getattr(func, "__name__", "") == "to":
            return _saturating(func, args, kwargs)
        if func not in _NATIVE:
            return func(*args, **kwargs)
        form = func(*args, **{key: kwargs[key] for key in ("size", "dtype") if key in kwargs}, device="meta")
        if form.dim() == 0 or not form.is_floating_point():
            return func(*args, **kwargs)
        values = self._draw(form.shape, _NATIVE[func])
        self._plant(values)
        return self._numbered(saturated(values, form.dtype))

    def _overwrite(self, drawn: torch.Tensor) -> torch.Tensor:
        """For a draw with a range of its own, which only PyTorch makes."""
        if drawn.dim() == 0 or not drawn.is_floating_point():
            return drawn
        native = self._probe.values.pattern == "native"
        values = drawn.contiguous().clone() if native else self._draw(drawn.shape, "normal")
        self._plant(values)
        return self._numbered(drawn.copy_(values))

    def _vary_fixed(self, given: torch.Tensor) -> torch.Tensor:
        if given.is_complex():
            return torch.view_as_complex(self._vary_fixed(torch.view_as_real(given)).contiguous())
        if given.dtype in (torch.int8, PACKED):
            return self._vary_quantised(given)
        if given.is_meta and given.is_floating_point():
            return self._numbered(given)
        if not given.is_floating_point() or given.numel() == 0 or is_coded(given):
            return given
        if self._probe.values.pattern == "native":
            values = given.contiguous().clone()
        else:
            values = self._draw(given.shape, "normal").to(given.device)
        self._plant(values)
        for step in structure_of(given) if self._probe.values.pattern != "native" else ():
            values = step(values)
        return self._numbered(saturated(values, given.dtype))

    def _vary_quantised(self, given: torch.Tensor) -> torch.Tensor:
        """Values of int8 on both sides of zero are neither indices nor flags. Each probe draws from among them."""
        if self._probe.values.pattern == "native" or given.is_meta or given.numel() == 0:
            return given
        codes = given.view(torch.int8)
        if given.dtype == torch.int8 and not (codes.min() < -1 and codes.max() > 1):
            return given
        return codes.flatten()[torch.randint(codes.numel(), codes.shape, device=codes.device)].view(given.dtype)

    def _numbered(self, tensor: torch.Tensor) -> torch.Tensor:
        self.numbers[id(tensor)] = self.count
        self.count += 1
        return tensor

    def _stream(self) -> int:
        return _native.random_bits(self._probe.seed, self.count)

    def _draw(self, shape: Sequence[int], native: str) -> torch.Tensor:
        if self._probe.layout == "broadcast" and len(shape) > 1:
            return self._fill([1, *shape[1:]], native).expand(*shape).contiguous()
        return self._fill(shape, native)

    def _fill(self, shape: Sequence[int], native: str) -> torch.Tensor:
        values = self._probe.values
        if values.only not in (-1, self.count):
            if values.pattern == "half_total":
                return filled(shape, self._device, 0, "constant", offset=1.0)
            return filled(shape, self._device, self._stream())
        pattern = native if values.pattern == "native" else values.pattern
        return filled(shape, self._device, self._stream(), pattern, values.scale, values.offset, values.axis)

    def _plant(self, values: torch.Tensor) -> None:
        plant, count = self._probe.plant, values.numel()
        if plant is None or plant.draw != self.count or count == 0:
            return
        chance = _native.random_bits(self._stream(), -1 % 2**64)
        row = math.prod(values.shape[-1:])
        places = {
            "first": 0,
            "last": count - 1,
            # Near the end of some row, where a tile is partly filled.
            "tail": chance % (count // row) * row + max(row - 2, 0),
            "random": chance % count,
        }
        values.view(-1)[places[plant.place]] = float(plant.value) if self._planted is None else self._planted


def _saturating(cast: Any, args: Any, kwargs: Any) -> Any:
    """A probe's large values must not turn into NaN where the problem casts its inputs to fp8."""
    result = cast(*args, **kwargs)
    if torch.is_tensor(result) and is_narrow(result.dtype) and is_ordinary_float(args[0]):
        return result.copy_(saturated(args[0], result.dtype))
    return result
