"""Copies the callables of assert_conforms for the workers. Only the judge's caller pickles; it never unpickles."""

import io
import os
import pkgutil
import sys
import types
from pathlib import Path
from typing import Any

import cloudpickle
import torch

from warpvet._native import UsageError
from warpvet.programs import Program, is_test_module
from warpvet.protocol.messages import Code
from warpvet.sandbox.installation import holds_installed_packages
from warpvet.worker.devices.simulated.patches import PLACES
from warpvet.worker.devices.torch_internals import tree_leaves, tree_map_only
from warpvet.worker.languages.table import LANGUAGES
from warpvet.worker.narrow_floats import reduce_narrow


def device_of(arguments: list[Any]) -> str:
    tensors = [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, torch.Tensor)]
    if not tensors:
        raise UsageError("the example inputs hold no tensor")
    return next((str(tensor.device) for tensor in tensors if tensor.is_cuda), "cpu")


def on_host(arguments: list[Any]) -> list[Any]:
    return list(
        tree_map_only(
            torch.Tensor, lambda tensor: tensor.detach().cpu().clone().requires_grad_(tensor.requires_grad), arguments
        )
    )


def program_of(parts: dict[str, Any], role: str) -> Program:
    """The worker may import whatever this process has, since a pickle names its modules only as it is read."""
    search_path = [os.path.abspath(path) for path in sys.path]
    program = Program(Code(search_path=search_path), {name.partition(".")[0] for name in list(sys.modules)})
    program.needs = {path for path in search_path if holds_installed_packages(Path(path))}
    for name, value in parts.items():
        file = io.BytesIO()
        try:
            _Pickler(file, program.needs).dump(value)
        except Exception as error:
            what = role if name == "callable" else name
            raise UsageError(f"the {what} cannot be copied to another process: {error}") from None
        setattr(program.code, name, file.getvalue())
    return program


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, needs: set[str]) -> None:
        super().__init__(file)
        self._needs = needs

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.FunctionType) and value in PLACES:
            # The worker has its own stand-in, or on a GPU the real thing.
            return pkgutil.resolve_name, (PLACES[value],)
        if narrow := reduce_narrow(value):
            return narrow
        if isinstance(value, types.CodeType):
            # cloudpickle would drop the name of its file.
            kind, fields = self.dispatch_table[types.CodeType](value)
            return kind, tuple(value.co_filename if one == "<dynamic-code>" else one for one in fields)
        # A kernel's compiler reads a function's source back from its file.
        if isinstance(value, types.FunctionType) and os.path.isfile(value.__code__.co_filename):
            self._needs.add(value.__code__.co_filename)
        for language in LANGUAGES:
            if (reduced := language.reduce(value, self._needs)) is not None:
                return reduced
        is_function = isinstance(value, types.FunctionType) and value.__name__ == value.__qualname__
        if is_function and is_test_module(value.__module__):
            return self._dynamic_function_reduce(value)
        return super().reducer_override(value)
