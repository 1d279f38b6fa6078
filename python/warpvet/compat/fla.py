"""Routes flash-linear-attention's layers, and Hugging Face's Gated DeltaNet and KDA models, to `warpvet.ops`."""

import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import re
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from warpvet import ops

__all__ = ["install"]

# fla's other operators are left alone: some build on these seven with arguments that warpvet refuses.
_USERS_OF_FLA = re.compile(r"fla\.(layers|models)(\..*)?|fla\.ops|transformers_modules\..*")
_HUGGING_FACE_MODEL = re.compile(r"transformers\.models\.\w+\.modeling_\w+")
# A model calls these whether or not fla is installed, and they choose between it and PyTorch when they are imported.
_HUGGING_FACE_FUNCTIONS = {
    "torch_chunk_gated_delta_rule": ops.chunk_gated_delta_rule,
    "torch_recurrent_gated_delta_rule": ops.fused_recurrent_gated_delta_rule,
    "chunk_kimi_delta_attention": ops.chunk_kda,
    "recurrent_kimi_delta_attention": ops.fused_recurrent_kda,
}


def install() -> None:
    """Lasts for the process. Call it before or after importing either library; neither has to be installed."""
    if importlib.util.find_spec("fla") is not None:
        _route_fla()
    for name, module in list(sys.modules.items()):
        if _HUGGING_FACE_MODEL.fullmatch(name) and module is not None:
            _route_model(module)
    if not any(isinstance(finder, _ModelFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _ModelFinder())


def _route_fla() -> None:
    packages, ours = set(), {}
    for name in ops.__all__:
        path = "fla.ops." + name.removeprefix("chunk_").removeprefix("fused_recurrent_")
        # An older fla lacks the newer members.
        if importlib.util.find_spec(path) is not None:
            packages.add(path)
            ours[id(getattr(importlib.import_module(path), name))] = getattr(ops, name)
    for path, module in list(sys.modules.items()):
        if module is not None and (
            path in packages or _USERS_OF_FLA.fullmatch(path) or _HUGGING_FACE_MODEL.fullmatch(path)
        ):
            vars(module).update({name: ours[id(one)] for name, one in vars(module).items() if id(one) in ours})


def _route_model(module: ModuleType) -> None:
    vars(module).update({name: ours for name, ours in _HUGGING_FACE_FUNCTIONS.items() if name in vars(module)})


class _ModelFinder(importlib.abc.MetaPathFinder):
    """transformers imports a model when it is first used, and has too many to import them all."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if not _HUGGING_FACE_MODEL.fullmatch(name):
            return None
        others = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, others), None)
        if spec is not None and spec.loader is not None:
            spec.loader = _ModelLoader(spec.loader)
        return spec


class _ModelLoader(importlib.abc.Loader):
    def __init__(self, loader: importlib.abc.Loader) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        _route_model(module)
