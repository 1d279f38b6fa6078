"""Answers the calls of stand_in.cpp. Each public method is one of them, and takes machine words."""

import contextlib
import ctypes
import struct
from collections.abc import Callable, Iterator
from typing import Any

import torch

from warpvet import _native
from warpvet.protocol.messages import CompiledKernel
from warpvet.sim.driver import SHARED_MEMORY
from warpvet.sim.launcher import Launch, Launcher, Settings
from warpvet.worker.devices.simulated.fake_cuda import FakeCuda
from warpvet.worker.devices.simulated.runtime.images import Kernel, ptx_in, without_other_kernels
from warpvet.worker.devices.simulated.runtime.memory import DEVICE_BIT, Memory, host_bytes
from warpvet.worker.devices.simulated.streams import Past, Stream

_ABANDONED = -1
# As cudaError_t numbers them.
_INVALID_VALUE, _OUT_OF_MEMORY, _INVALID_FUNCTION, _INVALID_HANDLE, _OUT_OF_RESOURCES = 1, 2, 98, 400, 701
# The driver and tensormap.replace number three of the element types differently.
_ELEMENTS = {8: 9, 9: 10, 10: 8}
_WORDS = ctypes.POINTER(ctypes.c_uint64)
_ANSWERER = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_int, _WORDS, _WORDS)


class _CudaError(Exception):
    """Its code and its cause."""


class Runtime:
    def __init__(self, fake: FakeCuda) -> None:
        self._fake = fake
        self._streams = fake.streams
        self.memory = Memory()
        # What ptxas gave each kernel, by its name, and how a library's PTX is changed before it is read.
        self.resources: dict[str, CompiledKernel] = {}
        self.edit_ptx: Callable[[str], str] = str
        # A call that must not return unwinds the host's code as a C++ exception. This is the real cause.
        self.error: BaseException | None = None
        self.is_answering = False
        self._images: dict[int, tuple[_native.SimModule, str]] = {}
        self._kernels: dict[tuple[int, int], Kernel] = {}
        self._allocations: dict[int, torch.Tensor] = {}
        self._variables: dict[int, torch.Tensor] = {}
        self._events: dict[int, Past] = {}
        self._answerer = _ANSWERER(self._answer)
        self.address = ctypes.cast(self._answerer, ctypes.c_void_p)

    def _answer(self, name: bytes, count: int, words: Any, result: Any) -> int:
        self.is_answering = True
        try:
            result[0] = getattr(self, name.decode())(*words[:count]) or 0
        except _CudaError as error:
            self._fake.launch_error = error.args
            return int(error.args[0])
        except BaseException as error:
            self.error = self.error or error
            return _ABANDONED
        finally:
            self.is_answering = False
        return 0

    def refuse(self, name: int) -> None:
        raise self._fake.refuse(f"the kernel calls {_text(name)}, which the simulator cannot run")

    def fail(self, code: int, cause: int) -> None:
        raise _CudaError(code, _text(cause))

    def last_error(self, clears: int) -> int:
        error = self._fake.launch_error
        self._fake.launch_error = None if clears else error
        return error[0] if error else 0

    def property(self, name: int) -> int:
        return int(getattr(self._fake.properties, _text(name)))

    def launch(
        self, image: int, name: int, arguments: int, shared: int, stream: int, is_cooperative: int, *sides: int
    ) -> None:
        kernel = self._kernel(image, name)
        grid, block, cluster = ((sides[at], sides[at + 1], sides[at + 2]) for at in (0, 3, 6))
        with Launcher.current.compiling():
            parameters = kernel.machine.parameters(kernel.name)
        pointers = _array(ctypes.c_uint64, arguments, len(parameters))
        raw = [ctypes.string_at(pointer, size) for pointer, (_, size) in zip(pointers, parameters, strict=True)]
        launch = Launch(kernel.machine, kernel.ptx, kernel.name, grid, block, shared, [], [], Settings())
        launch.cluster, launch.is_cooperative = cluster, bool(is_cooperative)
        self._give_arguments(launch, raw, [kind for kind, _ in parameters])
        try:
            if shared > kernel.most_dynamic_shared:
                raise _CudaError(
                    _INVALID_VALUE,
                    f"it may have {kernel.most_dynamic_shared} bytes of dynamic shared memory, and asks for {shared}",
                )
            if kernel.most_threads < block[0] * block[1] * block[2] <= 1024:
                raise _CudaError(
                    _OUT_OF_RESOURCES, f"its {kernel.registers} registers allow only {kernel.most_threads} threads"
                )
            with self._on(stream):
                Launcher.current.launch(launch)
        except _native.UsageError as error:
            raise _CudaError(_INVALID_VALUE, f"a launch was refused: {error}") from None

    def _give_arguments(self, launch: Launch, raw: list[bytes], kinds: list[str]) -> None:
        """A pointer becomes its tensor, which the simulator sets far from any other. A structure keeps its bytes."""
        launch.names = [f"argument {index}" for index in range(len(raw))]
        arguments: list[Any] = []
        reached: list[tuple[str, Any]] = []
        for name, data, kind in zip(launch.names, raw, kinds, strict=True):
            words = struct.unpack_from(f"<{len(data) // 8}Q", data)
            tensors = [place.rest() for place in map(self.memory.find, words) if place]
            is_pointer = bool(tensors) and kind in ("b64", "u64", "s64") and len(data) == 8
            arguments.append(tensors[0] if is_pointer else data)
            reached += [] if is_pointer else [(f"a tensor in {name}", tensor) for tensor in tensors]
        launch.arguments = arguments
        launch.reached = reached + [("a tensor that is no argument", one) for one in self.memory.storages()]

    def _kernel(self, image: int, name: int) -> Kernel:
        if (image, name) not in self._kernels:
            machine, ptx = self._image(image)
            kernel = self._kernels[image, name] = Kernel(machine, _text(name), without_other_kernels(ptx, _text(name)))
            if known := self.resources.get(kernel.name):
                kernel.registers, kernel.static_shared = known.registers, known.shared_memory
        return self._kernels[image, name]

    def _image(self, image: int) -> tuple[_native.SimModule, str]:
        if not image:
            raise _CudaError(_INVALID_FUNCTION, "an address is not that of a kernel or of a device's variable")
        if image not in self._images:
            with Launcher.current.compiling():
                ptx = self.edit_ptx(ptx_in(image))
                self._images[image] = _native.SimModule(ptx), ptx
        return self._images[image]

    def allow_shared(self, image: int, name: int, size: int) -> None:
        kernel = self._kernel(image, name)
        if size + kernel.static_shared > SHARED_MEMORY:
            raise _CudaError(_INVALID_VALUE, f"no kernel may have {size} bytes of dynamic shared memory")
        kernel.allowed_shared = size

    def resource(self, image: int, name: int, which: int) -> int:
        return int(getattr(self._kernel(image, name), _text(which)))

    def occupancy(self, image: int, name: int, threads: int, shared: int) -> int:
        return self._kernel(image, name).occupancy(threads, shared)

    def encode_tensor_map(
        self,
        to: int,
        element: int,
        rank: int,
        address: int,
        sizes: int,
        strides: int,
        box: int,
        steps: int,
        *modes: int,
    ) -> int:
        """The driver's error is returned, and not kept."""
        interleave, swizzle, fills_nan = modes
        if not 1 <= rank <= 5:
            return _INVALID_VALUE
        if interleave or swizzle > 3 or set(_array(ctypes.c_uint32, steps, rank)) != {1}:
            raise self._fake.refuse(
                "the simulator does not support tensor maps with interleaving, element strides or swizzle atoms"
            )
        sides = (
            _array(ctypes.c_uint64, sizes, rank),
            _array(ctypes.c_uint64, strides, rank - 1),
            _array(ctypes.c_uint32, box, rank),
        )
        try:
            encoded = _native.tensor_map(address, *sides, _ELEMENTS.get(element, element), swizzle, bool(fills_nan))
        except _native.UsageError:
            return _INVALID_VALUE
        ctypes.memmove(to, encoded, len(encoded))
        return 0

    def allocate(self, size: int, on_device: int) -> int:
        if size > self._fake.properties.total_memory:
            raise _CudaError(_OUT_OF_MEMORY, f"the device has no {size} bytes")
        tensor = torch.empty(size, dtype=torch.uint8)
        address = self.memory.expose(tensor, is_pinned=not on_device)
        self._allocations[address] = tensor
        return address

    def free(self, address: int) -> None:
        if address and self._allocations.pop(address, None) is None:
            raise _CudaError(_INVALID_VALUE, "it frees an address that it did not allocate")

    def variable(self, image: int, name: int) -> int:
        machine, variable = self._image(image)[0], _text(name)
        start = machine.variable_address(variable)
        if start not in self._variables:
            self._variables[start] = host_bytes(start, len(machine.read_variable(variable)))
        return self.memory.expose(self._variables[start])

    def fill(self, to: int, value: int, size: int, stream: int) -> None:
        if size and not (to & DEVICE_BIT or self.memory.find(to)):
            raise _CudaError(_INVALID_VALUE, "it fills memory that is not the device's")
        with self._on(stream):
            self._bytes(to, size).fill_(value)

    def copy(self, to: int, source: int, size: int, stream: int) -> None:
        with self._on(stream):
            if not to & DEVICE_BIT:
                self._streams.synchronize_current()
            values = self._bytes(source, size)
            if not source & DEVICE_BIT and not self.memory.find(source):
                self._fake.put_on_host(values)
            self._bytes(to, size).copy_(values)

    def _bytes(self, address: int, size: int) -> torch.Tensor:
        if not size:
            return torch.empty(0, dtype=torch.uint8)
        place = self.memory.find(address)
        found = place.bytes(size) if place else host_bytes(address, size) if 0 < address < DEVICE_BIT else None
        if found is None:
            raise _CudaError(_INVALID_VALUE, f"a copy or fill of {size} bytes goes outside its tensor")
        return found

    def create_stream(self, is_blocking: int) -> int:
        return self._streams.create(bool(is_blocking)).handle

    def current_stream(self) -> int:
        return self._streams.current.handle

    def set_current_stream(self, stream: int) -> None:
        self._streams.current = self._stream(stream)

    def synchronize(self) -> None:
        self._streams.synchronize()

    def synchronize_stream(self, stream: int) -> None:
        self._streams.synchronize(self._streams.record(self._stream(stream)))

    def create_event(self) -> int:
        self._events[len(self._events) + 1] = frozenset()
        return len(self._events)

    def record(self, event: int, stream: int) -> None:
        self._event(event)
        self._events[event] = self._streams.record(self._stream(stream))

    def wait(self, stream: int, event: int) -> None:
        self._streams.wait(self._stream(stream), self._event(event))

    def synchronize_event(self, event: int) -> None:
        self._streams.synchronize(self._event(event))

    def _event(self, handle: int) -> Past:
        if handle not in self._events:
            raise _CudaError(_INVALID_HANDLE, "an event was never created")
        return self._events[handle]

    def _stream(self, handle: int) -> Stream:
        if (stream := self._streams.find(handle)) is None:
            raise _CudaError(_INVALID_HANDLE, "a stream was never created")
        return stream

    @contextlib.contextmanager
    def _on(self, stream: int) -> Iterator[None]:
        with self._streams.on(self._stream(stream)):
            yield


def _text(address: int) -> str:
    return ctypes.string_at(address).decode(errors="replace")


def _array(element: Any, address: int, count: int) -> list[int]:
    return list((element * count).from_address(address))
