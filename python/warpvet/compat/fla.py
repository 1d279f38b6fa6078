"""Routes flash-linear-attention's layers, and Hugging Face's Gated DeltaNet and KDA models, to `warpvet.ops`.

A routed function keeps the original, and calls it wherever warpvet would refuse, be slow, or give another meaning.
"""

import functools
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from torch import Tensor

from warpvet import UsageError, ops
from warpvet.ops import _backends, _keywords

__all__ = ["install"]

Function = Callable[..., Any]

# fla's other operators are left alone: some build on these seven with arguments that warpvet refuses.
_USERS_OF_FLA = re.compile(r"fla\.(layers|models)(\..*)?|fla\.ops|transformers_modules\..*")
_HUGGING_FACE_MODEL = re.compile(r"transformers\.models\.\w+\.modeling_\w+")
# A model calls these whether or not fla is installed, and they choose between it and PyTorch when they are imported.
_HUGGING_FACE_FUNCTIONS: dict[str, Function] = {
    "torch_chunk_gated_delta_rule": ops.chunk_gated_delta_rule,
    "torch_recurrent_gated_delta_rule": ops.fused_recurrent_gated_delta_rule,
    "chunk_kimi_delta_attention": ops.chunk_kda,
    "recurrent_kimi_delta_attention": ops.fused_recurrent_kda,
}
# The options that fla reads from its **kwargs. It ignores any other that a function's signature lacks.
_UNNAMED_OPTIONS = {
    "chunk_gdn2": {"A_log", "dt_bias", "transpose_state_layout"},
    "chunk_kda": {"A_log", "dt_bias", "transpose_state_layout"},
    "chunk_gated_delta_rule": {"A_log", "dt_bias", "transpose_state_layout", "use_gate_in_kernel"},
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


def _routed(ours: Function, original: Function, foreign: frozenset[str], has_fla: bool) -> Function:
    """`foreign` are the options that ours would apply, and the original would not."""
    is_twin = ours.__name__.startswith("fused_recurrent")

    def suits(q: Any, v: Any, options: dict[str, Any]) -> bool:
        if not isinstance(q, Tensor) or not isinstance(v, Tensor) or q.dtype != v.dtype:
            return False
        if any([name in foreign and value is not None for name, value in options.items()]):
            return False
        # Our twins are fast only at plain decoding. At the rest fla's are faster, and a loop in PyTorch is slower.
        leaves_gpu = has_fla and is_twin and (q.requires_grad or v.requires_grad or bool(options.get("normalize")))
        return not q.is_cuda or bool(_backends.forced()) or (not leaves_gpu and _backends.can_open(q.device.index))

    @functools.wraps(original)
    def routed(*arguments: Any, **options: Any) -> Any:
        q = arguments[0] if arguments else options.get("q")
        if suits(q, arguments[2] if len(arguments) > 2 else options.get("v"), options):
            try:
                return ours(*arguments, **options, _only_if_fast=True)
            except UsageError:
                pass
        return original(*arguments, **options)

    vars(routed)["warpvet"] = ours
    # Copied from an original that torch.compile skips, these would make it see through to that one.
    for name in [name for name in vars(routed) if name.startswith("_torchdynamo")]:
        delattr(routed, name)
    return routed


def _is_routed(function: Function) -> bool:
    return hasattr(function, "warpvet")


def _route_fla() -> None:
    packages, routes = set(), {}
    for name in ops.__all__:
        path = "fla.ops." + name.removeprefix("chunk_").removeprefix("fused_recurrent_")
        # An older fla lacks the newer members.
        if importlib.util.find_spec(path) is not None:
            packages.add(path)
            original = getattr(importlib.import_module(path), name)
            if not _is_routed(original):
                taken = inspect.signature(original).parameters.keys() | _UNNAMED_OPTIONS.get(name, set())
                # They change no result by more than a rounding.
                taken |= {"disable_recompute", "batch_invariant"}
                routes[id(original)] = _routed(getattr(ops, name), original, frozenset(_keywords.OPTIONS - taken), True)
    for path, module in list(sys.modules.items()):
        if module is not None and (
            path in packages or _USERS_OF_FLA.fullmatch(path) or _HUGGING_FACE_MODEL.fullmatch(path)
        ):
            vars(module).update({name: routes[id(one)] for name, one in vars(module).items() if id(one) in routes})


def _route_model(module: ModuleType) -> None:
    has_fla = importlib.util.find_spec("fla") is not None
    for name, ours in _HUGGING_FACE_FUNCTIONS.items():
        if name in vars(module) and not _is_routed(original := vars(module)[name]):
            setattr(module, name, _routed(ours, original, frozenset(), has_fla))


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
