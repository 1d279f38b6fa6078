"""Copies the callables of assert_conforms for the workers. Only the judge's caller pickles; it never unpickles."""

import importlib.machinery
import importlib.util
import inspect
import io
import linecache
import os
import sys
import types
from pathlib import Path
from typing import Any

import cloudpickle
import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from warpvet._native import UsageError
from warpvet.programs import Program
from warpvet.sandbox.installation import holds_installed_packages


def device_of(arguments: list[Any]) -> str:
    tensors = [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, torch.Tensor)]
    if not tensors:
        raise UsageError("the example inputs hold no tensor")
    return next((str(tensor.device) for tensor in tensors if tensor.is_cuda), "cpu")


def on_host(arguments: list[Any]) -> list[Any]:
    return list(tree_map_only(torch.Tensor, lambda tensor: tensor.detach().cpu().clone(), arguments))


def program_of(parts: dict[str, Any], role: str) -> Program:
    """The worker may import whatever this process has, since a pickle names its modules only as it is read."""
    search_path = [os.path.abspath(path) for path in sys.path]
    program = Program({}, search_path, {name.partition(".")[0] for name in list(sys.modules)})
    program.needs = {path for path in search_path if holds_installed_packages(Path(path))}
    for name, value in parts.items():
        file = io.BytesIO()
        try:
            _Pickler(file, program.needs).dump(value)
        except Exception as error:
            what = role if name == "callable" else name
            raise UsageError(f"the {what} cannot be copied to another process: {error}") from None
        program.contents[name] = file.getvalue()
    return program


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, needs: set[str]) -> None:
        super().__init__(file)
        self._needs = needs

    def reducer_override(self, value: Any) -> Any:
        # Triton reads a function's source back from its file.
        if isinstance(value, types.FunctionType) and os.path.isfile(value.__code__.co_filename):
            self._needs.add(value.__code__.co_filename)
        if isinstance(value, JITFunction):
            settings = {name: getattr(value, name) for name in ("do_not_specialize", "debug", "noinline")}
            if _is_importable(value):
                return _import, (value.fn.__module__, value.fn.__qualname__)
            path = value.fn.__code__.co_filename
            return _rebuild_kernel, (value.fn, path, inspect.findsource(value.fn)[0], settings)
        if isinstance(value, Autotuner):
            return _rebuild_tuner, ({name: one for name, one in vars(value).items() if name not in _TUNER_STATE},)
        if isinstance(value, types.ModuleType) and _is_built_extension(value):
            self._needs.add(str(value.__file__))
            return _load_extension, (value.__name__, value.__file__)
        if (
            isinstance(value, types.FunctionType)
            and value.__name__ == value.__qualname__
            and _is_local(value.__module__)
        ):
            return self._dynamic_function_reduce(value)
        return super().reducer_override(value)


_TUNER_STATE = ("cache", "nargs", "do_bench", "configs_timings")


def _is_local(module: str | None) -> bool:
    """A test file, which pytest loads in its own way and a worker may not be able to."""
    return (module or "").rpartition(".")[2].startswith(("test_", "conftest"))


def _is_importable(kernel: Any) -> bool:
    module = kernel.fn.__module__
    named = getattr(sys.modules.get(module), kernel.fn.__qualname__, None) is kernel
    return named and module != "__main__" and not _is_local(module)


def _is_built_extension(module: types.ModuleType) -> bool:
    return str(getattr(module, "__file__", "")).endswith(".so") and module.__name__ not in sys.modules


def _import(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def _rebuild_kernel(function: Any, path: str, lines: list[str], settings: dict[str, Any]) -> Any:
    # Triton reads the source back, and it may have come from a notebook.
    linecache.cache[path] = (sum(map(len, lines)), None, lines, path)
    function.__code__ = function.__code__.replace(co_filename=path)
    return JITFunction(function, **settings)


def _rebuild_tuner(state: dict[str, Any]) -> Any:
    tuner = Autotuner.__new__(Autotuner)
    vars(tuner).update(state, cache={})
    return tuner


def _load_extension(name: str, path: str) -> types.ModuleType:
    loader = importlib.machinery.ExtensionFileLoader(name, path)
    return importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, loader, origin=path))
