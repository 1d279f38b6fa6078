"""Copies Triton's kernels and autotuners to a worker, for assert_conforms."""

import importlib
import inspect
import linecache
import pkgutil
import sys
from typing import Any

from triton.runtime import driver
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from warpvet.programs import is_test_module

_TUNER_STATE = ("cache", "nargs", "do_bench", "configs_timings")


def reduce(value: Any) -> Any:
    if value is driver:
        return pkgutil.resolve_name, ("triton.runtime:driver",)
    if isinstance(value, JITFunction):
        settings = {name: getattr(value, name) for name in ("do_not_specialize", "debug", "noinline")}
        if _is_importable(value):
            return _import, (value.fn.__module__, value.fn.__qualname__)
        path = value.fn.__code__.co_filename
        return _rebuild_kernel, (value.fn, path, inspect.findsource(value.fn)[0], settings)
    if isinstance(value, Autotuner):
        return _rebuild_tuner, ({name: one for name, one in vars(value).items() if name not in _TUNER_STATE},)
    return None


def _is_importable(kernel: Any) -> bool:
    module = kernel.fn.__module__
    named = getattr(sys.modules.get(module), kernel.fn.__qualname__, None) is kernel
    return named and module != "__main__" and not is_test_module(module)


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
