"""An extension that was built beforehand is linked to the real CUDA runtime, so with no GPU it cannot be judged."""

import functools
import importlib.machinery
import mmap
import types
from collections.abc import Callable
from typing import Any


def refuse_calls(refuse: Callable[[str], Exception]) -> None:
    """Of each one that is imported from now on. Its launches would fail silently, and leave a wrong result."""
    loader: Any = importlib.machinery.ExtensionFileLoader
    execute = loader.exec_module

    def refusal(name: str, /, *args: Any, **kwargs: Any) -> None:
        raise refuse(f"the kernel calls {name}, which was built for a GPU beforehand")

    def execute_and_refuse(self: Any, module: types.ModuleType) -> None:
        execute(self, module)
        for name, function in list(vars(module).items()) if _needs_gpu(self.path) else ():
            if isinstance(function, types.BuiltinFunctionType):
                setattr(module, name, functools.partial(refusal, f"{module.__name__}.{name}"))

    loader.exec_module = execute_and_refuse


def _needs_gpu(path: str) -> bool:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(b"libc10") >= 0 and data.find(b".nv_fatbin") >= 0 and data.find(b"warpvet_refuse") < 0
