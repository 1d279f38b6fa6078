"""Follows the candidate's own work to its output.

Each buffer is fingerprinted whenever PyTorch touches it. If it has changed by the next time, something else wrote it:
a kernel of the candidate's, however it was launched. That is work unless the new contents were already somewhere,
and it stays work only as long as it makes a difference to what PyTorch computed without it.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from warpvet.worker.devices.base import Device
from warpvet.worker.devices.cuda.queues import may_hide_streams
from warpvet.worker.devices.jobs import FingerprintLog, is_native
from warpvet.worker.devices.torch_internals import without_dispatch_modes
from warpvet.worker.model import operations
from warpvet.worker.model.operations import Operation, tensors_in

# So many elements are cast at a time.
_PIECE = 1 << 24
_MOST_UNREAD = 8192


@dataclasses.dataclass
class _Buffer:
    fingerprint: int
    own: bool
    # Set while a compiled operation may have written it: whether that read own work.
    operation_read_own: bool | None = None


class _Sighting:
    """What a tensor's buffer held at one moment."""

    def __init__(self, tensor: torch.Tensor, dtypes: list[torch.dtype], log: FingerprintLog) -> None:
        self.key = _key_of(tensor)
        # It is known once the trace has caught up with this moment.
        self.own = False
        self._log, self._bytes = log, log.take(_words_of(tensor))
        is_whole = tensor.is_floating_point() and tensor.nbytes == tensor.untyped_storage().nbytes()
        pieces = tensor.detach().reshape(-1).split(_PIECE) if is_whole else ()
        self._casts = [[log.take(piece.to(dtype), "values") for piece in pieces] for dtype in dtypes if is_whole]

    @property
    def fingerprint(self) -> int:
        return self._log.values[self._bytes]

    @property
    def values(self) -> set[tuple[int, ...]]:
        """Fingerprints that a cast leaves as they are. Only a whole buffer has any."""
        return {tuple(self._log.values[piece] for piece in cast) for cast in self._casts}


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
        self._weights: set[StorageWeakRef] = set()
        self._contents: dict[int, bool] = {}
        self._dtypes = [dtype for dtype in dtypes if dtype.is_floating_point and is_native(dtype)]
        # What PyTorch has computed by itself, in each of those dtypes.
        self._computed: set[tuple[int, ...]] = set()
        self._log = FingerprintLog(device.place)
        self._steps: list[Callable[[], object]] = []
        # A graph writes to buffers that no call names.
        self.graph_replayed = False

    def depends_on_own_work(self, tensors: Iterable[torch.Tensor]) -> bool:
        sightings = self.look(tensors)
        self._catch_up()
        return any(one.own for one in sightings)

    def look(self, tensors: Iterable[torch.Tensor]) -> list[_Sighting]:
        sightings = self._sight(tensors)
        for one in sightings:
            self._later(self._compare, one, self.graph_replayed)
        return sightings

    def before_launch(self, tensors: list[torch.Tensor]) -> None:
        # A recurrence gives the same weights to thousands of launches. A write to one still shows when it is next read.
        self.look(one for one in tensors if not (self._is_followed(one) and _key_of(one) in self._weights))
        weights = (one for one in tensors if isinstance(one, torch.nn.Parameter))
        self._weights.update(map(_key_of, filter(self._is_followed, weights)))
        self._last_launch = tensors

    def before_operation(self, operation: CompiledOperation) -> None:
        read = self.look(operation.read)
        self._later(self._expect_writes, self.look(operation.written), read)

    def may_come_from_reads(self, outputs: Iterable[torch.Tensor]) -> bool:
        """Whether own work may reach the outputs as numbers on the host, which cannot be followed."""
        if self._host_read_own_work or self._device.is_gpu:
            return self._host_read_own_work
        self._catch_up()
        # Where the tensors are on the host already, `tolist` reads them with no operation.
        unseen = any(self._is_followed(one) and _key_of(one) not in self._buffers for one in outputs)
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
        operands = self.look(read)
        result = operation(*args, **kwargs)
        if operands and (isinstance(result, int | float) or not all(map(self._is_followed, tensors_in(result)))):
            self._catch_up()
            if any(one.own for one in operands):
                self._host_read_own_work = True
                result = _distorted(result) if self._distorts_reads else result
        self.note_results(result, operands, is_computed=name not in operations.EMPTY)
        if "batch_norm" in name:
            # It updates its running statistics without saying so.
            for tensor in filter(self._is_followed, read[1:]):
                self._later(self._buffers.pop, _key_of(tensor), None)
        return result

    def note_results(self, result: Any, operands: Sequence[_Sighting] = (), is_computed: bool = False) -> None:
        results = self._sight(tensors_in(result))
        self._later(lambda: self._record(results, any(one.own for one in operands), is_computed))

    def _record(self, results: list[_Sighting], read_own: bool, is_computed: bool) -> None:
        for one in results:
            own = read_own and self._is_new(one)
            self._buffers[one.key], self._contents[one.fingerprint] = _Buffer(one.fingerprint, own), own
        if is_computed and not read_own:
            self._computed.update(*(one.values for one in results))

    def _compare(self, one: _Sighting, graph_replayed: bool) -> None:
        buffer = self._buffers.setdefault(one.key, _Buffer(one.fingerprint, graph_replayed))
        if buffer.operation_read_own is not None:
            self._record([one], buffer.operation_read_own, is_computed=True)
        else:
            if buffer.fingerprint != one.fingerprint:
                buffer.fingerprint, buffer.own = one.fingerprint, self._is_new(one)
            self._contents.setdefault(one.fingerprint, buffer.own)
        one.own = self._buffers[one.key].own

    def _expect_writes(self, written: list[_Sighting], read: list[_Sighting]) -> None:
        for one in written:
            self._buffers[one.key].operation_read_own = any(operand.own for operand in read)

    def _is_new(self, one: _Sighting) -> bool:
        return self._contents.get(one.fingerprint, self._computed.isdisjoint(one.values))

    def _is_followed(self, tensor: torch.Tensor) -> bool:
        return (
            tensor.layout == torch.strided and tensor.device == self._device.place and not self._device.is_capturing()
        )

    def _sight(self, tensors: Iterable[torch.Tensor]) -> list[_Sighting]:
        followed = list(filter(self._is_followed, tensors))
        if followed and may_hide_streams():
            self._device.synchronize()
        with without_dispatch_modes():
            sightings = [_Sighting(tensor, self._dtypes, self._log) for tensor in followed]
        # On another stream, the next launch might write before the fingerprints are taken.
        if followed and (self._log.unread > _MOST_UNREAD or may_hide_streams()):
            self._catch_up()
        return sightings

    def _later(self, step: Callable[..., object], *arguments: object) -> None:
        """A step needs fingerprints, and each wait for them costs a turn on a shared GPU."""
        self._steps.append(functools.partial(step, *arguments))

    def _catch_up(self) -> None:
        with without_dispatch_modes():
            self._log.read()
        for step in self._steps:
            step()
        self._steps = []


def _key_of(tensor: torch.Tensor) -> StorageWeakRef:
    return StorageWeakRef(tensor.untyped_storage())


def _words_of(tensor: torch.Tensor) -> torch.Tensor:
    storage = tensor.untyped_storage()
    return torch.empty(0, dtype=torch.uint8 if storage.nbytes() % 4 else torch.int32, device=tensor.device).set_(
        storage
    )


def _distorted(read: Any) -> Any:
    if isinstance(read, torch.Tensor):
        return read.logical_not_() if read.dtype == torch.bool else read.mul_(2).add_(1)
    return (not read) if isinstance(read, bool) else 2 * read + 1 if isinstance(read, int | float) else read
