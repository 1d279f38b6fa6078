"""Builds the candidate's load_inline extensions in a folder of their own, and reads what was compiled."""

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

import triton

from warpvet.worker.device import Device
from warpvet.worker.launches import NEEDS_GPU, Compiled, Launches, evidence_in

_RESOURCES = re.compile(r"Function (\S+):\s+REG:(\d+) STACK:\d+ SHARED:(\d+)")


class Extensions:
    def __init__(self, launches: Launches, device: Device, folder: str) -> None:
        self._launches = launches
        self._device = device
        self._folder = Path(folder)
        self._built: dict[str, Any] = {}
        # Importing it starts the CUDA driver, which the warm parent must not do.
        from torch.utils import cpp_extension

        self._cuda_home = cpp_extension.CUDA_HOME
        for name in ("load_inline", "load"):
            setattr(cpp_extension, name, functools.partial(self._load, getattr(cpp_extension, name)))
        # ninja is installed beside this Python, which need not be on the PATH.
        os.environ["PATH"] = os.environ.get("PATH", os.defpath) + os.pathsep + sysconfig.get_path("scripts")

    def _load(self, load: Any, /, *args: Any, **kwargs: Any) -> Any:
        settings = inspect.signature(load).bind(*args, **kwargs).arguments
        key = repr(settings)
        if key not in self._built:
            self._check_tools(bool(settings.get("cuda_sources") or settings.get("with_cuda") or ".cu'" in key))
            folder = self._folder / f"{len(self._built)}-{re.sub(r'[^A-Za-z0-9_]', '_', str(settings['name']))[:100]}"
            folder.mkdir(parents=True, exist_ok=True)
            with self._launches.clock.paused(), open(folder / "in-use", "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                # PyTorch would wait for ever on the lock file of a build that was killed.
                (folder / "lock").unlink(missing_ok=True)
                module = load(**settings | {"build_directory": str(folder), "verbose": False})
                self._built[key] = self._watch(module, _inspect(folder, key)) if self._launches.watching else module
        return self._built[key]

    def _check_tools(self, with_cuda: bool) -> None:
        tools = {"a C++ compiler": os.environ.get("CXX", "c++"), "ninja": "ninja"}
        if with_cuda:
            if not self._device.is_gpu:
                unsupported = "the simulator does not support CUDA built with load_inline, which needs a GPU"
                raise self._launches.obstruct(unsupported if self._device.runs_kernels else NEEDS_GPU)
            tools["nvcc"] = os.path.join(self._cuda_home or "/nowhere", "bin", "nvcc")
            os.environ["TORCH_CUDA_ARCH_LIST"] = "{major}.{minor}+PTX".format(**self._device.info)
        for name, command in tools.items():
            if shutil.which(command) is None:
                raise self._launches.obstruct(f"the kernel is built with {name}, which was not found")
        if not Path(sysconfig.get_path("include"), "Python.h").exists():
            raise self._launches.obstruct("the kernel is built with Python's headers, which were not found")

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
            command = [triton.knobs.nvidia.cuobjdump.path, "-ptx", "-res-usage", str(library)]
            dump = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False).stdout
            # A library may hold a kernel for each dtype, so a cast in it need not be on this path.
            compiled.evidence |= {"narrowing_somewhere" if one == "narrowing" else one for one in evidence_in(dump)}
            compiled.resources += [
                {"name": name, "registers": int(registers), "shared_memory": int(shared)}
                for name, registers, shared in _RESOURCES.findall(dump)
            ]
    return compiled
