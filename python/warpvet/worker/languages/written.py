"""Copies a kernel whose compiler reads its source text, for assert_conforms."""

import importlib
import inspect
import linecache
import sys
from collections.abc import Callable
from typing import Any

from warpvet.programs import is_test_module


def reduce_decorated(kernel: Any, function: Any, decorator: Callable[..., Any], /, **settings: Any) -> Any:
    """`kernel` is what `decorator(function, **settings)` made. One that a worker can import is only named."""
    module = function.__module__
    is_named = getattr(sys.modules.get(module), function.__qualname__, None) is kernel
    if is_named and module != "__main__" and not is_test_module(module):
        return _import, (module, function.__qualname__)
    return _decorate, (decorator, function, function.__code__.co_filename, inspect.findsource(function)[0], settings)


def _import(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def _decorate(decorator: Any, function: Any, path: str, lines: list[str], settings: dict[str, Any]) -> Any:
    # The source may have come from a notebook.
    linecache.cache[path] = (sum(map(len, lines)), None, lines, path)
    return decorator(function, **settings)
