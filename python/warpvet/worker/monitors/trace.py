"""Follows the candidate's own work to its output.

Each buffer is fingerprinted whenever PyTorch touches it. If it has changed by the next time, something else wrote it:
a kernel of the candidate's, however it was launched. That is work unless the new contents were already somewhere,
and it stays work only as long as it makes a difference to what PyTorch computed without it.
"""

import dataclasses
from collections.abc import Iterable
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from warpvet.worker.devices.base import Device
from warpvet.worker.devices.cuda.queues import has_one_queue
from warpvet.worker.devices.jobs import Fingerprints, is_native
from warpvet.worker.devices.torch_internals import without_dispatch_modes
from warpvet.worker.model import operations
from warpvet.worker.model.operations import Operation, tensors_in

# So many elements are cast at a time.
_PIECE = 1 << 24


@dataclasses.dataclass
class _Buffer:
    fingerprint: int
    own: bool
    # Set while a compiled operation may have written it: whether that read own work.
    operation_read_own: bool | None = None


@dataclasses.dataclass
class CompiledOperation:
    """A launch that torch.compile has made of PyTorch's operations."""

    read: list[torch.Tensor]
    written: list[torch.Tensor]


class Trace:
    def __init__(self, device: Device, dtypes: Iterable[torch.dtype], distorts_reads: bool) -> None:
        """`dtypes` are the inputs'. With `distorts_reads`, the host is given wrong numbers when it reads own work."""
        self._device = device
        self._distorts_reads = distorts_reads
        self._host_read_own_work = False
        self._last_launch: list[torch.Tensor] = []
        self._buffers: dict[StorageWeakRef, _Buffer] = {}
        self._contents: dict[int, bool] = {}
        self._dtypes = [dtype for dtype in dtypes if dtype.is_floating_point and is_native(dtype)]
        # What PyTorch has computed by itself, in each of those dtypes.
        self._computed: set[tuple[int, ...]] = set()
        # A graph writes to buffers that no call names.
        self.graph_replayed = False

    def depends_on_own_work(self, tensors: Iterable[torch.Tensor]) -> bool:
        return any([self._look(*one).own for one in self._fingerprinted(tensors)])

    def before_launch(self, tensors: list[torch.Tensor]) -> None:
        self.depends_on_own_work(tensors)
        self._last_launch = tensors

    def before_operation(self, operation: CompiledOperation) -> None:
        own = self.depends_on_own_work(operation.read)
        for one in self._fingerprinted(operation.written):
            self._look(*one).operation_read_own = own

    def may_come_from_reads(self, outputs: Iterable[torch.Tensor]) -> bool:
        """Whether own work may reach the outputs as numbers on the host, which cannot be followed."""
        if self._host_read_own_work or self._device.is_gpu:
            return self._host_read_own_work
        # Where the tensors are on the host already, `tolist` reads them with no operation.
        unseen = any(
            self._is_followed(one) and StorageWeakRef(one.untyped_storage()) not in self._buffers for one in outputs
        )
        return unseen and self.depends_on_own_work(self._last_launch)

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        name = operations.name_of(operation)
        if operation.is_view or name == "_unsafe_view" or self._device.is_capturing():
            return operation(*args, **kwargs)
        read = list(tensors_in((args, {key: value for key, value in kwargs.items() if key != "out"})))
        overwrites = name in ("copy", "fill", "zero") and read[0].nbytes == read[0].untyped_storage().nbytes()
        read = [] if operations.takes_only_a_shape(name) else read[overwrites:]
        # What is written to a part of a buffer leaves the rest as it was.
        read += [out for out in tensors_in(kwargs.get("out")) if out.nbytes < out.untyped_storage().nbytes()]
        own = self.depends_on_own_work(read)
        result = operation(*args, **kwargs)
        if own and (isinstance(result, int | float) or not all(map(self._is_followed, tensors_in(result)))):
            self._host_read_own_work = True
            result = _distorted(result) if self._distorts_reads else result
        self.note_results(result, own, is_computed=name not in operations.EMPTY)
        if "batch_norm" in name:
            # It updates its running statistics without saying so.
            for tensor in filter(self._is_followed, read[1:]):
                self._buffers.pop(StorageWeakRef(tensor.untyped_storage()), None)
        return result

    def note_results(self, result: Any, own: bool, is_computed: bool = False) -> None:
        tensors = list(filter(self._is_followed, tensors_in(result)))
        values = [self._queue_values(tensor) for tensor in tensors if is_computed and not own]
        for tensor, fingerprint in self._fingerprinted(tensors):
            counts = own and self._is_new(tensor, fingerprint)
            self._buffers[StorageWeakRef(tensor.untyped_storage())] = _Buffer(fingerprint, counts)
            self._contents[fingerprint] = counts
        self._computed.update(*map(_read, values))

    def _is_new(self, tensor: torch.Tensor, fingerprint: int) -> bool:
        if fingerprint in self._contents:
            return self._contents[fingerprint]
        return not self._computed or self._computed.isdisjoint(_read(self._queue_values(tensor)))

    def _queue_values(self, tensor: torch.Tensor) -> list[list[Fingerprints]]:
        """Fingerprints that a cast leaves as they are, and so does adding zero. Only a whole buffer has any."""
        if not tensor.is_floating_point() or tensor.nbytes != tensor.untyped_storage().nbytes():
            return []
        with without_dispatch_modes():
            pieces = tensor.detach().reshape(-1).split(_PIECE)
            return [[Fingerprints([piece.to(dtype) + 0.0]) for piece in pieces] for dtype in self._dtypes]

    def _is_followed(self, tensor: torch.Tensor) -> bool:
        return (
            tensor.layout == torch.strided and tensor.device == self._device.place and not self._device.is_capturing()
        )

    def _look(self, tensor: torch.Tensor, fingerprint: int) -> _Buffer:
        key = StorageWeakRef(tensor.untyped_storage())
        buffer = self._buffers.setdefault(key, _Buffer(fingerprint, self.graph_replayed))
        if buffer.operation_read_own is not None:
            self.note_results(tensor, buffer.operation_read_own, is_computed=True)
            return self._buffers[key]
        if buffer.fingerprint != fingerprint:
            buffer.fingerprint, buffer.own = fingerprint, self._is_new(tensor, fingerprint)
        self._contents.setdefault(fingerprint, buffer.own)
        return buffer

    def _fingerprinted(self, tensors: Iterable[torch.Tensor]) -> list[tuple[torch.Tensor, int]]:
        """Those that are followed, each with its buffer's. One wait serves them all, as each costs a turn on a GPU."""
        followed = list(filter(self._is_followed, tensors))
        if not followed:
            return []
        if not has_one_queue():
            self._device.synchronize()
        with without_dispatch_modes():
            return list(zip(followed, Fingerprints([*map(_words_of, followed)]).values, strict=True))


def _words_of(tensor: torch.Tensor) -> torch.Tensor:
    storage = tensor.untyped_storage()
    return torch.empty(0, dtype=torch.uint8 if storage.nbytes() % 4 else torch.int32, device=tensor.device).set_(
        storage
    )


def _read(values: list[list[Fingerprints]]) -> set[tuple[int, ...]]:
    with without_dispatch_modes():
        return {tuple(one.values[0] for one in group) for group in values}


def _distorted(read: Any) -> Any:
    if isinstance(read, torch.Tensor):
        return read.logical_not_() if read.dtype == torch.bool else read.mul_(2).add_(1)
    return (not read) if isinstance(read, bool) else 2 * read + 1 if isinstance(read, int | float) else read
