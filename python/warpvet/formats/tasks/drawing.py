"""Calls a task's own maker of inputs, so that the judge chooses the device and the values.

This file is not imported. Its text goes into each written problem, and runs in the oracle's worker.
"""

from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

# What a buffer for the output holds before the call. It is not zero, so that a kernel must write all of it.
_UNWRITTEN = 7


def call(make: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    generator = torch.Generator
    with _OnDefaultDevice(), mock.patch("torch.Generator", lambda device=None: generator()):
        return make(*args, **kwargs)


class _OnDefaultDevice(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in ("cuda", "cpu", "pin_memory"):
            return args[0]
        # A generator with the task's own seed would give every probe the same integers.
        kwargs = {key: value for key, value in (kwargs or {}).items() if key not in ("device", "generator")}
        if name == "device":
            return func(*args or ["cpu"], **kwargs)
        if name == "to":
            args = [torch.get_default_device() if isinstance(one, str | torch.device) else one for one in args]
        result = func(*args, **kwargs)
        if name.startswith(("empty", "new_empty")) and result.dtype != torch.float4_e2m1fn_x2:
            result.fill_(_UNWRITTEN)
        return result
