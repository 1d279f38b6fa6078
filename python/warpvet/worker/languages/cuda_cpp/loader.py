"""Takes the place of `load_inline` and `load`. Each extension is built in a folder of its own, and its code is read."""

import contextlib
import copy
import ctypes
import dataclasses
import fcntl
import functools
import inspect
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import types
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from warpvet import _native
from warpvet.cuda_build import headers
from warpvet.cuda_build.quick import own_files
from warpvet.protocol.messages import CompiledKernel, DeviceInfo
from warpvet.sim.nvcc import find_nvcc
from warpvet.worker.devices.base import NEEDS_GPU
from warpvet.worker.devices.simulated.fake_cuda import FakeCuda
from warpvet.worker.devices.simulated.runtime import host_code
from warpvet.worker.hooks import after_import, require_hooks
from warpvet.worker.languages.cuda_cpp.building import Builder
from warpvet.worker.languages.cuda_cpp.lines import Lines, calling_file
from warpvet.worker.languages.cuda_cpp.recipes import BUILDERS, Recipe, attach
from warpvet.worker.languages.launches import Compiled, evidence_in
from warpvet.worker.languages.triton.language import find_cuobjdump

_HOOKS = "torch.utils.cpp_extension:_run_ninja_build torch.utils.cpp_extension:_import_module_from_library"
_RESOURCES = re.compile(r"Function (\S+):\s+REG:(\d+) STACK:\d+ SHARED:(\d+)")
_RECORDS_STREAMS = re.compile(rb"record_?stream", re.IGNORECASE)
# Other ways to put work on the GPU, or to launch after the call has returned.
_UNCOUNTED_WORK = re.compile(
    rb"\bcu\w*(Launch|Memcpy|Memset)|cu(blas|dnn|fft|sparse|solver|rand)|\b(thrust|cub|blas)::|dlsym"
    rb"|std::(j?thread|async)|autograd"
)
_KERNEL = re.compile(rb"__global__|<<<")
# A kernel's count of shared memory includes what the hardware keeps, if it uses any.
_RESERVED_SHARED = 1024


@dataclasses.dataclass
class Site:
    """The process in which extensions are built and run."""

    device: DeviceInfo
    fake: FakeCuda | None
    # It is given the text of a call, and names a folder to build under.
    folder_for: Callable[[str], str]
    refuse: Callable[[str], Exception]
    off_the_clock: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext
    round_call: Callable[..., contextlib.AbstractContextManager[None]] | None = None
    is_timed: bool = False
    # The extension may tell the allocator of a stream, which the watch over freed memory would miss.
    on_unseen_records: Callable[[], object] = tuple
    before_default_launch: Callable[[], None] | None = None


class Loader:
    """It waits for PyTorch's builders to be imported, since that is slow and starts the CUDA driver."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._built: dict[str, Any] = {}
        self._folders: list[Path] = []
        self._default_hook = site.before_default_launch and ctypes.CFUNCTYPE(None)(site.before_default_launch)
        self._lines = Lines()
        self._originals: dict[str, Any] = {}
        self._is_open = True
        after_import(BUILDERS, self._replace_builders)

    def close(self) -> None:
        self._is_open = False
        while self._originals:
            setattr(self._builders, *self._originals.popitem())

    def has_built_only_host_code(self) -> bool:
        return bool(self._folders) and not any(map(_may_launch, self._folders))

    def _replace_builders(self) -> None:
        self._builders: Any = sys.modules[BUILDERS]
        for name in ("load_inline", "load") if self._is_open else ():
            self._originals[name] = getattr(self._builders, name)
            setattr(self._builders, name, functools.partial(self._load, name))

    def _load(self, builder: str, /, *args: Any, warpvet_caller: str = "", **kwargs: Any) -> Any:
        if not self._is_open:
            # A module that was imported meanwhile has kept this function.
            return getattr(self._builders, builder)(*args, **kwargs)
        # PyTorch adds to the lists that it is given.
        settings = copy.deepcopy(inspect.signature(self._originals[builder]).bind(*args, **kwargs).arguments)
        if (sources := settings.get("sources")) is not None:
            settings["sources"] = list(map(os.path.abspath, [sources] if isinstance(sources, str) else sources))
        key = repr(settings)
        if key not in self._built:
            with self._site.off_the_clock(), mock.patch.dict(os.environ):
                self._built[key] = self._build(Recipe(builder, settings, warpvet_caller or calling_file()), key)
        return self._built[key]

    def _build(self, recipe: Recipe, key: str) -> Any:
        site, builders, settings = self._site, self._builders, copy.deepcopy(recipe.settings)
        with_cuda = bool(settings.get("cuda_sources") or settings.get("with_cuda") or ".cu'" in key)
        self._check_tools(with_cuda)
        # A call's time includes its host code, so a build that is timed keeps any optimisation that it asks for.
        optimises = site.is_timed and re.search(r"-O[1-3sf]", key) is not None
        label = f"{len(self._built)}-{settings['name']}"[:100] + f"-{site.device.arch}" + "-timed" * optimises
        folder = Path(site.folder_for(key), re.sub(r"[^\w-]", "_", label, flags=re.ASCII))
        folder.mkdir(parents=True, exist_ok=True)
        simulated = (site.device.arch, Path(builders.CUDA_HOME)) if site.fake and with_cuda else None
        replaced: dict[str, Any] = {"_run_ninja_build": Builder(builders._run_ninja_build, simulated, optimises).build}
        if simulated:
            self._lines.note_caller(folder, recipe.caller)
            loading = functools.partial(self._import_simulated, builders._import_module_from_library)
            replaced["_import_module_from_library"] = loading
        with open(folder / "in-use", "w") as lock, mock.patch.multiple(builders, **replaced):
            fcntl.flock(lock, fcntl.LOCK_EX)
            # PyTorch would wait for ever on the lock file of a build that was killed.
            (folder / "lock").unlink(missing_ok=True)
            try:
                module = self._originals[recipe.builder](
                    **settings | {"build_directory": str(folder), "verbose": False}
                )
            except _native.Unsupported as error:
                raise site.refuse(str(error)) from None
            self._folders.append(folder)
            if self._default_hook and (watch := _find_export(folder, "warpvet_watch_default_stream")):
                watch(self._default_hook)
            if _may_hold(folder, _RECORDS_STREAMS):
                site.on_unseen_records()
            if simulated:
                attach(recipe, module)
            elif site.round_call:
                # A library that it links may launch too.
                counter = None if any(recipe.settings.get("extra_ldflags") or ()) else _find_launch_counter(folder)
                _watch(module, functools.partial(site.round_call, _inspect(folder, key), counter))
        return module

    def _check_tools(self, with_cuda: bool) -> None:
        require_hooks(_HOOKS)
        site = self._site
        # ninja is installed beside this Python, which need not be on the PATH.
        os.environ["PATH"] = os.environ.get("PATH", os.defpath) + os.pathsep + sysconfig.get_path("scripts")
        tools = {"a C++ compiler": headers.compiler()[0], "ninja": "ninja", "nm": "nm"}
        if with_cuda:
            if site.device.kind == "cpu":
                raise site.refuse(NEEDS_GPU)
            if torch.version.cuda is None:
                raise site.refuse("CUDA extensions need a PyTorch that was built with CUDA")
            tools["nvcc"] = self._choose_nvcc()
            capability = int(site.device.arch[3:].removesuffix("a"))
            os.environ["TORCH_CUDA_ARCH_LIST"] = "{}.{}+PTX".format(*divmod(capability, 10))
        for name, command in tools.items():
            if shutil.which(command) is None:
                raise site.refuse(f"the kernel is built with {name}, which was not found")
        if not Path(sysconfig.get_path("include"), "Python.h").exists():
            raise site.refuse("the kernel is built with Python's headers, which were not found")

    def _choose_nvcc(self) -> str:
        """PyTorch's choice. The simulator links no CUDA library, so the one that pip installs will do there too."""
        nvcc = os.path.join(self._builders.CUDA_HOME or "/nowhere", "bin", "nvcc")
        if self._site.fake and shutil.which(nvcc) is None:
            with contextlib.suppress(_native.Unsupported):
                nvcc = find_nvcc()
                self._builders.CUDA_HOME = str(Path(nvcc).resolve().parent.parent)
        return nvcc

    @functools.cached_property
    def _host_code(self) -> host_code.HostCode:
        assert self._site.fake is not None
        require_hooks(host_code.HOOKS)
        code = host_code.HostCode(self._site.fake)
        code.runtime.edit_ptx = self._lines.point_at_users_code
        return code

    def _import_simulated(self, import_library: Any, name: str, folder: str, is_python_module: bool) -> Any:
        for one in _inspect(Path(folder), "").resources:
            one.shared_memory = max(0, one.shared_memory - _RESERVED_SHARED)
            self._host_code.runtime.resources[one.name] = one
        load = functools.partial(import_library, name, folder, is_python_module)
        return self._host_code.load(load, os.path.join(folder, f"{name}.so"))


def _may_hold(folder: Path, pattern: re.Pattern[bytes]) -> bool:
    files = own_files(folder)
    return files is None or any(pattern.search(one.read_bytes()) for one in files)


def _may_launch(folder: Path) -> bool:
    """An installed header may bring kernels that the sources do not show."""
    return _may_hold(folder, _KERNEL) or _may_hold(folder, _UNCOUNTED_WORK) or bool(_inspect(folder, "").resources)


def _find_launch_counter(folder: Path) -> Callable[[], int] | None:
    return None if _may_hold(folder, _UNCOUNTED_WORK) else _find_export(folder, "warpvet_count_launches")


def _find_export(folder: Path, name: str) -> Callable[..., int] | None:
    """One of host_half.hpp's. Only a quick build has them, and they see only `<<<...>>>`."""
    library = next(folder.glob("*.so"), None)
    return getattr(ctypes.CDLL(str(library)), name, None) if library else None


def _watch(module: Any, round_call: Callable[[Sequence[Any]], contextlib.AbstractContextManager[None]]) -> None:
    def watched(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        with round_call([*args, *kwargs.values()]):
            return function(*args, **kwargs)

    for name, function in list(vars(module).items()) if isinstance(module, types.ModuleType) else ():
        if isinstance(function, types.BuiltinFunctionType):
            setattr(module, name, functools.partial(watched, function))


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
