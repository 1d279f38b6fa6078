"""Runs CuTe DSL's own compiled host code, with the simulator in the place of the CUDA runtime that it is linked to."""

import ctypes
import functools
import pkgutil
import re
import struct
from collections.abc import Callable
from typing import Any

from warpvet.sim.driver import MULTIPROCESSORS, SHARED_MEMORY
from warpvet.worker.devices.simulated.device import SimulatedDevice
from warpvet.worker.devices.simulated.foreign_launches import ForeignLaunches, Program, Shape
from warpvet.worker.hooks import Hooks
from warpvet.worker.languages.cute.tensor_maps import read_tensor_map

EXECUTOR = "cutlass.base_dsl.jit_executor:JitExecutor.run_compiled_program"
FFI_FUNCTIONS = [
    f"cutlass.cutlass_dsl.tvm_ffi_provider:TVMFFIJitCompiledFunction{suffix}.__call__" for suffix in ("", "WithKwargs")
]

_DECLARATION = re.compile(r"\s*llvm\.func @(_cu\w+|cuda_dialect_init_library_once)\((.*?)\) -> i32")
_UNKNOWN_ERROR = 999
_MOST_WORDS = 10
_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * _MOST_WORDS)
# A cudaLaunchConfig_t, and each of its attributes.
_CONFIG, _ATTRIBUTE = struct.Struct("<3I3IQQQI"), struct.Struct("<I4x3I52x")
_COOPERATIVE, _CLUSTER = 2, 4
_STATIC_SHARED = 1


def simulate(device: SimulatedDevice, hooks: Hooks, build: str) -> None:
    runtime, count = _Runtime(device), MULTIPROCESSORS[device.info.arch]
    hooks.wrap("cutlass.cute.runtime:_Tensor.__init__", runtime.take_tensor)
    hooks.wrap("cutlass.base_dsl.compiler:Compiler.jit", runtime.link)
    hooks.wrap(build, runtime.give_ptx)
    hooks.wrap(EXECUTOR, runtime.run)
    for place in FFI_FUNCTIONS:
        hooks.wrap(place, runtime.run_through_ffi)
    answers: dict[str, Any] = {
        "base_dsl.export.external_binary_module:ExternalBinaryModule.__init__": runtime.refuse_object_files,
        "cutlass_dsl.cuda_jit_executor:CudaDialectJitCompiledFunction.num_devices": 1,
        "cutlass_dsl.cuda_jit_executor:CudaDialectJitModule.unload": lambda module: None,
        "base_dsl.runtime.cuda:get_device_attribute": lambda which, device_id=0: runtime.attribute(int(which)),
        "base_dsl.runtime.cuda:get_compute_capability_major_minor": lambda device_id=0: (runtime.attribute(75), 0),
        "utils.hardware_info:HardwareInfo.__init__": lambda info, device_id=0: None,
        "utils.hardware_info:HardwareInfo.get_device_multiprocessor_count": lambda info: count,
        "utils.hardware_info:HardwareInfo.get_l2_cache_size_in_bytes": lambda info: runtime.attribute(38),
        "utils.hardware_info:HardwareInfo.get_max_active_clusters": (
            lambda info, cluster_size, *args, **kwargs: count // cluster_size
        ),
    }
    for place, answer in answers.items():
        hooks.set(f"cutlass.{place}", answer)


class _Runtime:
    def __init__(self, device: SimulatedDevice) -> None:
        self.device = device
        self.launches = ForeignLaunches(device)
        # Compiled code can only be given an error's number. This is the cause.
        self.error: BaseException | None = None
        # Compiled code holds the addresses of their callbacks.
        self._libraries: list[_Library] = []

    def refuse_object_files(self, *args: Any, **kwargs: Any) -> None:
        raise self.device.fake_cuda.refuse("the simulator cannot run CuTe DSL from an object file, which has no PTX")

    def attribute(self, which: int) -> int:
        """As cudaDeviceAttr numbers them."""
        gpu = self.device.fake_cuda.properties
        known = {
            1: gpu.max_threads_per_block,
            8: gpu.shared_memory_per_block,
            10: gpu.warp_size,
            16: gpu.multi_processor_count,
            38: gpu.L2_cache_size,
            39: gpu.max_threads_per_multi_processor,
            75: gpu.major,
            76: gpu.minor,
            81: gpu.shared_memory_per_multiprocessor,
            82: gpu.regs_per_multiprocessor,
            97: SHARED_MEMORY,
        }
        if which not in known:
            raise self.device.fake_cuda.refuse(f"CuTe DSL asks for attribute {which}, which the simulated GPU lacks")
        return int(known[which])

    def take_tensor(self, start: Callable[..., None], taker: Any, tensor: Any, *args: Any, **kwargs: Any) -> None:
        taker.warpvet_exported = self.launches.export(tensor)
        start(taker, taker.warpvet_exported, *args, **kwargs)

    def link(self, jit: Callable[..., Any], compiler: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
        """Each of CUDA's functions that the host code declares gets a body, which calls ours."""
        self._libraries.append(library := _Library(self))
        ir = pkgutil.resolve_name("cutlass._mlir.ir")
        for operation in list(module.body.operations):
            found = operation.operation.name == "llvm.func" and len(operation.regions[0].blocks) == 0
            if declared := found and _DECLARATION.match(str(operation)):
                operation.operation.erase()
                with module.context, ir.Location.unknown():
                    text = _calling(library.callback(declared[1]), *declared.groups())
                    module.body.append(ir.Operation.parse(text))
        return jit(compiler, module, *args, **kwargs)

    def give_ptx(self, build: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        function = build(*args, **kwargs)
        if function.engine is not None:
            self._libraries[-1].program = Program(function.artifacts.PTX or "")
        return function

    def run(self, run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            return run(*args, **kwargs)
        finally:
            cause, self.error = self.error, None
            if cause is not None:
                raise cause from None

    def run_through_ffi(self, run: Callable[..., Any], function: Any, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = self.launches.export_all((args, kwargs))
        # It would ask PyTorch for the stream, were the tensors PyTorch's.
        stream, place = self.device.current_stream(), pkgutil.resolve_name("tvm_ffi:device")("cuda", 0)
        with pkgutil.resolve_name("tvm_ffi:use_raw_stream")(place, stream):
            return self.run(run, function, *args, **kwargs)


class _Library:
    """One compiled function's kernels. Each method that is named as one of CUDA's takes machine words."""

    program: Program

    def __init__(self, runtime: _Runtime) -> None:
        self._runtime = runtime
        self._refuse = lambda reason: runtime.device.fake_cuda.refuse(reason)
        self._callbacks: list[Any] = []
        self._kernels: list[str] = []

    def callback(self, name: str) -> int:
        self._callbacks.append(_CALLBACK(functools.partial(self._answer, name.removeprefix("_"))))
        return ctypes.cast(self._callbacks[-1], ctypes.c_void_p).value or 0

    def _answer(self, name: str, *words: int) -> int:
        try:
            if not hasattr(self, name):
                raise self._refuse(f"the kernel's CuTe DSL calls {name}, which the simulator cannot run")
            getattr(self, name)(*words)
        except BaseException as error:
            self._runtime.error = self._runtime.error or error
            return _UNKNOWN_ERROR
        return 0

    def _nothing(self, *words: int) -> None:
        pass

    cudaFuncSetAttribute = cudaKernelSetAttributeForDevice = cudaGetLastError = cudaSetDevice = _nothing

    def cudaLibraryLoadData(self, to: int, *rest: int) -> None:
        ctypes.c_uint64.from_address(to).value = 1

    def cuda_dialect_init_library_once(self, state: int, start: int, load: int, *rest: int) -> None:
        if not self._kernels:
            library = ctypes.pointer(ctypes.c_void_p())
            ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(start)(library)
            ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(load)(library, 0)

    def cudaGetDevice(self, to: int, *rest: int) -> None:
        _store(to, 0)

    def cudaDeviceGetAttribute(self, to: int, which: int, *rest: int) -> None:
        _store(to, self._runtime.attribute(which & 0xFFFFFFFF))

    def cudaLibraryGetKernel(self, to: int, library: int, name: int, *rest: int) -> None:
        self._kernels.append(ctypes.string_at(name).decode())
        ctypes.c_uint64.from_address(to).value = len(self._kernels)

    def cuKernelGetAttribute(self, to: int, which: int, *rest: int) -> None:
        if which & 0xFFFFFFFF != _STATIC_SHARED:
            raise self._refuse(f"CuTe DSL asks for attribute {which & 0xFFFFFFFF} of a kernel, which is not known")
        # It only sets a limit from this, and the simulator holds each launch to its own.
        _store(to, 0)

    def cudaLaunchKernelEx(self, config: int, kernel: int, arguments: int, *rest: int) -> None:
        *sides, shared, stream, attributes, count = _CONFIG.unpack(ctypes.string_at(config, _CONFIG.size))
        shape = Shape((sides[0], sides[1], sides[2]), (sides[3], sides[4], sides[5]), shared)
        for which, x, y, z in _ATTRIBUTE.iter_unpack(ctypes.string_at(attributes, count * _ATTRIBUTE.size)):
            if which == _CLUSTER:
                shape.cluster = x, y, z
            elif which == _COOPERATIVE:
                shape.is_cooperative = bool(x)
        self._launch(self._kernels[kernel - 1], shape, arguments, stream)

    def _launch(self, name: str, shape: Shape, arguments: int, stream: int) -> None:
        sizes = [size for _, size in self.program.parameters(name)]
        pointers = (ctypes.c_uint64 * len(sizes)).from_address(arguments)
        raw = [ctypes.string_at(pointer, size) for pointer, size in zip(pointers, sizes, strict=True)]
        for index in re.findall(rf"\.align (?:64|128) \.b8 {re.escape(name)}_param_(\d+)\[128\]", self.program.ptx):
            if (tensor_map := read_tensor_map(raw[int(index)])) is None:
                raise self._refuse("the simulator supports only tiled tensor maps, with no interleaving or strides")
            raw[int(index)] = tensor_map
        names = [f"argument {index}" for index in range(len(raw))]
        streams = self._runtime.device.streams
        if (queue := streams.find(stream)) is None:
            raise RuntimeError(f"CUDA error: {name} is launched on a stream that was never created")
        with streams.on(queue):
            self._runtime.launches.launch(self.program, name, shape, raw, names)


def _calling(address: int, name: str, types: str) -> str:
    """An MLIR function that passes its arguments on to the one at this address."""
    kinds = types.split(", ") if types else []
    values = [f"%argument{index}" for index in range(len(kinds))]
    parameters = ", ".join(f"{value}: {kind}" for value, kind in zip(values, kinds, strict=True))
    return f"""
        llvm.func internal @{name}({parameters}) -> i32 {{
          %address = llvm.mlir.constant({address} : i64) : i64
          %callee = llvm.inttoptr %address : i64 to !llvm.ptr
          %result = llvm.call %callee({", ".join(values)}) : !llvm.ptr, ({types}) -> i32
          llvm.return %result : i32
        }}"""


def _store(address: int, value: int) -> None:
    ctypes.c_int32.from_address(address).value = value
