"""CUDA and C++ through `load_inline` or `load`. Each is built in a folder of its own, and its compiled code is read."""

import ast
import contextlib
import fcntl
import functools
import importlib.machinery
import importlib.util
import inspect
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import types
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from warpvet.folders import builds_extensions
from warpvet.protocol.messages import CompiledKernel, Open
from warpvet.worker.devices.base import NEEDS_GPU
from warpvet.worker.languages.base import Language
from warpvet.worker.languages.launches import Compiled, Launches, evidence_in
from warpvet.worker.languages.triton.language import find_cuobjdump

_RESOURCES = re.compile(r"Function (\S+):\s+REG:(\d+) STACK:\d+ SHARED:(\d+)")


class CudaCpp(Language):
    name = "CUDA C++"
    cache_variables = ("TORCH_EXTENSIONS_DIR",)

    def builds_as_it_loads(self, source: str) -> bool:
        return builds_extensions(source)

    def prepare(self, opening: Open, launches: Launches, watching: bool) -> None:
        # Replacing the builders takes a slow import, which a file that never names them is spared.
        if opening.code.source is None or builds_extensions(opening.code.source):
            with launches.clock.paused():
                _Builder(launches, opening.build_folder or os.getcwd(), watching)

    def defines_kernels(self, values: Iterable[Any], nodes: Iterable[ast.AST]) -> bool:
        return any(isinstance(node, ast.keyword) and node.arg == "cuda_sources" for node in nodes)

    def reduce(self, value: Any, files: set[str]) -> Any:
        if not isinstance(value, types.ModuleType) or value.__name__ in sys.modules:
            return None
        path = str(getattr(value, "__file__", ""))
        if not path.endswith(".so"):
            return None
        files.add(path)
        return _load_built, (value.__name__, path)


def _load_built(name: str, path: str) -> types.ModuleType:
    loader = importlib.machinery.ExtensionFileLoader(name, path)
    return importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, loader, origin=path))


class _Builder:
    def __init__(self, launches: Launches, folder: str, watching: bool) -> None:
        self._launches = launches
        self._device = launches.device
        self._watching = watching
        self._folder = Path(folder)
        self._built: dict[str, Any] = {}
        # Importing it starts the CUDA driver, which the fork server must not do.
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
                self._built[key] = self._watch(module, _inspect(folder, key)) if self._watching else module
        return self._built[key]

    def _check_tools(self, with_cuda: bool) -> None:
        tools = {"a C++ compiler": os.environ.get("CXX", "c++"), "ninja": "ninja"}
        if with_cuda:
            if not self._device.is_gpu:
                unsupported = "the simulator does not support CUDA built with load_inline, which needs a GPU"
                raise self._launches.obstruct(unsupported if self._device.runs_kernels else NEEDS_GPU)
            tools["nvcc"] = os.path.join(self._cuda_home or "/nowhere", "bin", "nvcc")
            os.environ["TORCH_CUDA_ARCH_LIST"] = "{}.{}+PTX".format(*divmod(int(self._device.info.arch[3:]), 10))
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
            command = [find_cuobjdump(), "-ptx", "-res-usage", str(library)]
            dump = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False).stdout
            # A library may hold a kernel for each dtype, so a cast in it need not be on this path.
            compiled.evidence |= {"narrowing_somewhere" if one == "narrowing" else one for one in evidence_in(dump)}
            compiled.resources += [
                CompiledKernel(name=name, registers=int(registers), shared_memory=int(shared))
                for name, registers, shared in _RESOURCES.findall(dump)
            ]
    return compiled
