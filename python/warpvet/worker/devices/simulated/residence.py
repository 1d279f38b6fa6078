"""Which tensors would be on the GPU, and which on the host. All are really in the CPU's memory."""

import contextlib
import weakref
from collections.abc import Callable, Iterator

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from warpvet.worker.devices.simulated.streams import Streams


class Residence:
    def __init__(self) -> None:
        self._on_host: set[StorageWeakRef] = set()
        # A tensor in neither set passes for the GPU's, but may have been made where we did not see it.
        self._on_gpu: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        self._shared: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        # A library's test may give the simulator tensors that it made on the CPU, so only in here are those the host's.
        self.is_in_call = False
        self.streams = Streams()
        # It is told of each tensor whose address the kernel's code asks for.
        self.on_address: Callable[[torch.Tensor], object] = id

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

    def share(self, tensor: torch.Tensor) -> None:
        self._shared.add(tensor.untyped_storage())

    def pin(self, tensor: torch.Tensor) -> torch.Tensor:
        self.put_on_host(tensor)
        self.share(tensor)
        return tensor

    def moved(self, tensor: torch.Tensor, to_host: bool, non_blocking: bool = False) -> torch.Tensor:
        if self.is_on_host(tensor) == to_host:
            return tensor
        # A copy to or from pageable memory makes the host wait for its stream.
        if not (non_blocking and self.is_pinned(tensor)):
            self.streams.synchronize_current()
        copy = tensor.clone()
        (self.put_on_host if to_host else self.put_on_gpu)(copy)
        return copy


def _storage_of(tensor: torch.Tensor) -> StorageWeakRef | None:
    return StorageWeakRef(tensor.untyped_storage()) if tensor.layout == torch.strided else None


def _is_plain(tensor: torch.Tensor) -> bool:
    return type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
