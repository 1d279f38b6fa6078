"""Takes the place of `load_inline` and `load`. Each extension is built in a folder of its own, and its code is read."""

import contextlib
import fcntl
import functools
import inspect
import os
import re
import shutil
import subprocess
import sysconfig
import types
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from warpvet import _native
from warpvet.cuda_build import headers
from warpvet.protocol.messages import CompiledKernel
from warpvet.sim.nvcc import find_nvcc
from warpvet.worker.devices.base import NEEDS_GPU
from warpvet.worker.devices.simulated.device import SimulatedDevice
from warpvet.worker.devices.simulated.runtime import host_code
from warpvet.worker.hooks import require_hooks
from warpvet.worker.languages.cuda_cpp.building import Builder
from warpvet.worker.languages.cuda_cpp.lines import Lines
from warpvet.worker.languages.launches import Compiled, Launches, evidence_in
from warpvet.worker.languages.triton.language import find_cuobjdump

_HOOKS = "torch.utils.cpp_extension:_run_ninja_build torch.utils.cpp_extension:_import_module_from_library"
_RESOURCES = re.compile(r"Function (\S+):\s+REG:(\d+) STACK:\d+ SHARED:(\d+)")
# A kernel's count of shared memory includes what the hardware keeps, if it uses any.
_RESERVED_SHARED = 1024


class Loader:
    def __init__(self, builders: Any, launches: Launches, folder: str, watching: bool) -> None:
        self._builders = builders
        self._launches = launches
        self._device = launches.device
        self._watching = watching
        self._folder = Path(folder)
        self._built: dict[str, Any] = {}
        self._lines = Lines()
        for name in ("load_inline", "load"):
            setattr(builders, name, functools.partial(self._load, getattr(builders, name)))
        # ninja is installed beside this Python, which need not be on the PATH.
        os.environ["PATH"] = os.environ.get("PATH", os.defpath) + os.pathsep + sysconfig.get_path("scripts")

    def _load(self, load: Any, /, *args: Any, **kwargs: Any) -> Any:
        settings = inspect.signature(load).bind(*args, **kwargs).arguments
        key = repr(settings)
        if key in self._built:
            return self._built[key]
        with_cuda = bool(settings.get("cuda_sources") or settings.get("with_cuda") or ".cu'" in key)
        self._check_tools(with_cuda)
        # A call's time includes its host code, so a build that is timed keeps any optimisation that it asks for.
        optimises = not self._watching and re.search(r"-O[1-3sf]", key) is not None
        label = f"{len(self._built)}-{settings['name']}"[:100] + f"-{self._device.info.arch}" + "-timed" * optimises
        folder = self._folder / re.sub(r"[^\w-]", "_", label, flags=re.ASCII)
        folder.mkdir(parents=True, exist_ok=True)
        with self._launches.clock.paused(), open(folder / "in-use", "w") as lock, contextlib.ExitStack() as patches:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # PyTorch would wait for ever on the lock file of a build that was killed.
            (folder / "lock").unlink(missing_ok=True)
            is_simulated = isinstance(self._device, SimulatedDevice) and with_cuda
            simulated = (self._device.info.arch, Path(self._builders.CUDA_HOME)) if is_simulated else None
            builder = Builder(self._builders._run_ninja_build, simulated, optimises)
            patches.enter_context(mock.patch.object(self._builders, "_run_ninja_build", builder.build))
            if is_simulated:
                self._lines.note_caller(folder)
                loading = functools.partial(self._import_simulated, self._builders._import_module_from_library)
                patches.enter_context(mock.patch.object(self._builders, "_import_module_from_library", loading))
            module = load(**settings | {"build_directory": str(folder), "verbose": False})
            is_watched = self._watching and not is_simulated
            self._built[key] = self._watch(module, _inspect(folder, key)) if is_watched else module
        return self._built[key]

    def _check_tools(self, with_cuda: bool) -> None:
        require_hooks(_HOOKS)
        tools = {"a C++ compiler": headers.compiler()[0], "ninja": "ninja", "nm": "nm"}
        if with_cuda:
            if not self._device.runs_kernels:
                raise self._launches.obstruct(NEEDS_GPU)
            if torch.version.cuda is None:
                raise self._launches.obstruct("CUDA extensions need a PyTorch that was built with CUDA")
            tools["nvcc"] = self._choose_nvcc()
            capability = int(self._device.info.arch[3:].removesuffix("a"))
            os.environ["TORCH_CUDA_ARCH_LIST"] = "{}.{}+PTX".format(*divmod(capability, 10))
        for name, command in tools.items():
            if shutil.which(command) is None:
                raise self._launches.obstruct(f"the kernel is built with {name}, which was not found")
        if not Path(sysconfig.get_path("include"), "Python.h").exists():
            raise self._launches.obstruct("the kernel is built with Python's headers, which were not found")

    def _choose_nvcc(self) -> str:
        """PyTorch's choice. The simulator links no CUDA library, so the one that pip installs will do there too."""
        nvcc = os.path.join(self._builders.CUDA_HOME or "/nowhere", "bin", "nvcc")
        if not self._device.is_gpu and shutil.which(nvcc) is None:
            with contextlib.suppress(_native.Unsupported):
                nvcc = find_nvcc()
                self._builders.CUDA_HOME = str(Path(nvcc).parent.parent)
        return nvcc

    @functools.cached_property
    def _host_code(self) -> host_code.HostCode:
        assert isinstance(self._device, SimulatedDevice)
        require_hooks(host_code.HOOKS)
        code = host_code.HostCode(self._device.fake_cuda)
        code.runtime.edit_ptx = self._lines.point_at_users_code
        return code

    def _import_simulated(self, import_library: Any, name: str, folder: str, is_python_module: bool) -> Any:
        for one in _inspect(Path(folder), "").resources:
            one.shared_memory = max(0, one.shared_memory - _RESERVED_SHARED)
            self._host_code.runtime.resources[one.name] = one
        load = functools.partial(import_library, name, folder, is_python_module)
        return self._host_code.load(load, os.path.join(folder, f"{name}.so"))

    def _watch(self, module: Any, compiled: Compiled) -> Any:
        def watched(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            self._launches.record(compiled, [*args, *kwargs.values()])
            return function(*args, **kwargs)

        for name, function in list(vars(module).items()) if isinstance(module, types.ModuleType) else ():
            if isinstance(function, types.BuiltinFunctionType):
                setattr(module, name, functools.partial(watched, function))
        return module


def _inspect(folder: Path, sources: str) -> Compiled:
    compiled = Compiled([], {"tf32"} if re.search(r"CUBLAS_\w*TF32", sources) else set())
    if re.search(r"cublas[A-Z]\w*\(|cudnn[A-Z]\w*\(", sources):
        compiled.evidence.add("vendor_calls")
    for library in folder.glob("*.so"):
        with contextlib.suppress(OSError, RuntimeError):
            command = [find_cuobjdump(), "-ptx", "-res-usage", str(library)]
            dump = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False).stdout
            # A library may hold a kernel for each dtype, so a cast in it need not be on this path.
            compiled.evidence |= {"narrowing_somewhere" if one == "narrowing" else one for one in evidence_in(dump)}
            compiled.resources += [
                CompiledKernel(name=name, registers=int(registers), shared_memory=int(shared))
                for name, registers, shared in _RESOURCES.findall(dump)
            ]
    return compiled
