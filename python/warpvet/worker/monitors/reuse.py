"""Reuses freed memory as PyTorch's allocator may, so that a missing `record_stream` shows.

A freed tensor's memory goes to the next one that is made on its own stream, whatever other streams have yet to read it.
"""

import dataclasses
from collections.abc import Iterable

import torch

from warpvet.worker.devices.base import Device

_NAN_BYTE = 0xFF
# On a GPU each takes real time.
_MOST_DELAYS = 8


@dataclasses.dataclass
class _Block:
    storage: torch.UntypedStorage
    stream: int
    # Any integer may be an index, and zero is one that stays in bounds.
    junk: int
    users: set[int] = dataclasses.field(default_factory=set)
    recorded: set[int] = dataclasses.field(default_factory=set)


class Reuse:
    """For one call. It follows the tensors that are made in it."""

    def __init__(self, device: Device, delays_readers: bool) -> None:
        self._device = device
        self._delays_left = _MOST_DELAYS if delays_readers else 0
        self._blocks: dict[int, _Block] = {}
        # A GPU loads a kernel at its first launch, and waits for every stream to do so.
        torch.empty(1024, dtype=torch.uint8, device=device.place).fill_(_NAN_BYTE)

    def note_use(self, tensors: Iterable[torch.Tensor]) -> None:
        """Before the work that uses them is queued."""
        stream = self._device.current_stream()
        borrowed = [block for block in self._blocks_of(tensors) if stream not in {block.stream, *block.users}]
        for block in borrowed:
            block.users.add(stream)
        if self._delays_left and any(stream not in block.recorded for block in borrowed):
            self._delays_left -= 1
            self._device.delay_current_stream()

    def note_record(self, tensor: torch.Tensor, stream: int) -> None:
        for block in self._blocks_of([tensor]):
            block.recorded.add(stream)

    def note_operation(self, given: list[torch.Tensor], results: Iterable[torch.Tensor]) -> None:
        known, stream = self._blocks.keys() | self._storages_of(given).keys(), self._device.current_stream()
        for result in results:
            for address, storage in self._storages_of([result]).items():
                if address not in known and storage.nbytes() > 0:
                    self._overwrite_freed(stream)
                    self._blocks[address] = _Block(storage, stream, _NAN_BYTE * result.is_floating_point())

    def _overwrite_freed(self, stream: int) -> None:
        """It is queued on that stream, so it does no harm where the stream has waited for the others."""
        for address, block in list(self._blocks.items()):
            if block.stream == stream and not self._device.is_in_use(block.storage):
                del self._blocks[address]
                if block.users - block.recorded - {stream}:
                    torch.empty(0, dtype=torch.uint8, device=self._device.place).set_(block.storage).fill_(block.junk)

    def _storages_of(self, tensors: Iterable[torch.Tensor]) -> dict[int, torch.UntypedStorage]:
        plain = (one for one in tensors if type(one) is torch.Tensor and one.layout == torch.strided)
        return {one.untyped_storage().data_ptr(): one.untyped_storage() for one in plain if self._device.holds(one)}

    def _blocks_of(self, tensors: Iterable[torch.Tensor]) -> list[_Block]:
        return [self._blocks[address] for address in self._storages_of(tensors) if address in self._blocks]
