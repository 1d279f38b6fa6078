"""The candidate's source as a module."""

import ast
import sys
import types
from pathlib import Path
from typing import Any

import torch

from warpvet.worker.failures import Failed
from warpvet.worker.languages.table import LANGUAGES
from warpvet.worker.source_lines import KERNEL_FILE


def _definitions(source: str) -> dict[str, Any]:
    names: dict[str, Any] = {"__name__": "warpvet_kernel"}
    exec(source, names)
    return {name: value for name, value in names.items() if callable(value) or isinstance(value, types.ModuleType)}


class KernelFile:
    def __init__(self, source: str, is_reference: bool = False, inherited: str = "") -> None:
        """`inherited` is source whose classes, functions and imports the kernel may use without defining them."""
        self.source = source
        if not source.strip():
            raise Failed(
                "exception", "it holds no code; what comes before </think>, or after an unclosed <think>, is no answer"
            )
        if source.lstrip().startswith("{") and '"cell_type"' in source:
            raise Failed("exception", "it is a notebook's JSON; export the notebook as a Python file")
        # Triton reads a kernel's source back from its file.
        path = Path(KERNEL_FILE).absolute()
        path.write_text(source, encoding="utf-8")
        module = sys.modules["warpvet_kernel"] = types.ModuleType("warpvet_kernel")
        self._names = vars(module)
        # KernelBench runs a kernel among its problem's globals, and some kernels count on that.
        self._names |= {"__file__": str(path), "torch": torch, "nn": torch.nn, "F": torch.nn.functional}
        lent = _definitions(inherited)
        self._names |= lent
        self.code = compile(source, path, "exec", dont_inherit=True)
        exec(self.code, self._names)
        self._own_names = set(self._names)
        self.model_class = (None if is_reference else self._names.get("ModelNew")) or self._names.get("Model")
        if not callable(self.model_class) or ("ModelNew" not in self._names and self.model_class is lent.get("Model")):
            raise Failed("exception", "it defines no class ModelNew")

    def has_gpu_kernels(self) -> bool:
        nodes = list(ast.walk(ast.parse(self.source)))
        return any(language.defines_kernels(self._names.values(), nodes) for language in LANGUAGES)

    def lend(self, constants: dict[str, Any]) -> None:
        self._names |= {name: value for name, value in constants.items() if name not in self._own_names}
