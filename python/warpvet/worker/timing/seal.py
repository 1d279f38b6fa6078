"""Hides a timed call's inputs under a key, so that they can travel before the clock starts."""

import torch

from warpvet.protocol.messages import Input, SealedInput
from warpvet.worker.devices.base import Device


def _turn_key(tensors: list[torch.Tensor], key: int, place: torch.device) -> None:
    """Seals tensors of bytes, or opens them: the same steps do both."""
    generator = torch.Generator(place).manual_seed(key)
    for tensor in tensors:
        pad = torch.empty((tensor.numel() + 7) // 8, dtype=torch.int64, device=place)
        tensor ^= pad.random_(-(2**63), None, generator=generator).view(torch.uint8)[: tensor.numel()]


def seal(inputs: list[Input], key: int, device: Device) -> list[SealedInput]:
    plain = [device.view(one.tensor).to(device.place, copy=True) for one in inputs]
    data = [tensor.view(-1).view(torch.uint8) for tensor in plain]
    _turn_key(data, key, device.place)
    return [
        SealedInput(label=one.label, dtype=one.tensor.dtype, shape=one.tensor.shape, data=sealed)
        for one, sealed in zip(inputs, device.export(data), strict=True)
    ]


class SealedTensors:
    """`tensors` hold noise until `open`, and then the inputs."""

    def __init__(self, inputs: list[SealedInput], device: Device) -> None:
        self._place = device.place
        self._data = [device.view(one.data).to(device.place, copy=True) for one in inputs]
        self.tensors = {
            one.label: data.view(getattr(torch, one.dtype)).view(one.shape)
            for one, data in zip(inputs, self._data, strict=True)
        }

    def open(self, key: int) -> None:
        _turn_key(self._data, key, self._place)
