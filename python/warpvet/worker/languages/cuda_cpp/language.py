import ast
import importlib.abc
import importlib.machinery
import importlib.util
import os
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

from warpvet.folders import builds_extensions
from warpvet.protocol.messages import Open
from warpvet.worker.languages.base import Language
from warpvet.worker.languages.cuda_cpp.loader import Loader
from warpvet.worker.languages.launches import Launches

_BUILDERS = "torch.utils.cpp_extension"


class CudaCpp(Language):
    name = "CUDA C++"
    cache_variables = ("TORCH_EXTENSIONS_DIR",)

    def builds_as_it_loads(self, source: str) -> bool:
        return builds_extensions(source)

    def prepare(self, opening: Open, launches: Launches, watching: bool) -> None:
        def replace_builders(module: types.ModuleType) -> None:
            Loader(module, launches, opening.build_folder or os.getcwd(), watching)

        if _BUILDERS in sys.modules:
            replace_builders(sys.modules[_BUILDERS])
        else:
            # Importing them is slow, and starts the CUDA driver.
            sys.meta_path.insert(0, _AfterImport(_BUILDERS, replace_builders))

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


class _AfterImport(importlib.abc.MetaPathFinder):
    def __init__(self, name: str, action: Callable[[types.ModuleType], None]) -> None:
        self._name = name
        self._action = action

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == self._name else None
        if spec is not None:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_act(module: types.ModuleType) -> None:
                execute(module)
                self._action(module)

            loader.exec_module = execute_and_act
        return spec
