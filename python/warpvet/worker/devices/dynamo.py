"""The private parts of Dynamo that the verifier uses on every device."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo import exc, trace_rules
from torch._dynamo.eval_frame import OptimizedModule, innermost_backend
from torch._dynamo.types import ConvertFrameReturn, FrameAction, FrameExecStrategy

from warpvet.worker.hooks import Hooks

_OURS = ("warpvet.worker", "warpvet.sim")
# Probes bring far more shapes, dtypes and layouts than a model meets. Past its limit Dynamo would run eagerly.
_MOST_COMPILATIONS = 10_000


def prepare_dynamo(hooks: Hooks) -> None:
    for name in ("recompile_limit", "accumulated_recompile_limit"):
        hooks.set(f"torch._dynamo.config:{name}", _MOST_COMPILATIONS)
    for package in _OURS:
        trace_rules.add(package)
    hooks.wrap("torch._dynamo.convert_frame:CatchErrorsWrapper.__call__", _pass_over_monitors)
    hooks.wrap(
        "torch._dynamo.symbolic_convert:InliningInstructionTranslator.get_globals_source_and_value", _find_global
    )


def show_inductors_work(hooks: Hooks, place: torch.device) -> None:
    """Its allocations become operations that the monitors see, and its launches are never hidden in a CUDA graph."""
    hooks.set(
        "torch._C:_dynamo.guards._empty_strided_cuda",
        lambda shape, strides, dtype: torch.empty_strided(shape, strides, dtype=dtype, device=place),
    )
    hooks.wrap("torch._inductor.compile_fx:fx_codegen_and_compile", without_cuda_graphs)


def without_cuda_graphs(generate: Callable[..., Any], *args: Any, **options: Any) -> Any:
    if wanted := options.get("cudagraphs"):
        wanted.value = False
    return generate(*args, **options)


def _find_global(find: Callable[..., Any], tracer: Any, name: str) -> Any:
    """A function that assert_conforms has copied has globals of its own, and not those of the module that it names."""
    names = tracer.f_globals
    if "__name__" not in names or getattr(sys.modules.get(names["__name__"]), "__dict__", None) is names:
        return find(tracer, name)
    module = names.pop("__name__")
    try:
        return find(tracer, name)
    finally:
        names["__name__"] = module


def _pass_over_monitors(convert: Callable[..., Any], converter: Any, frame: Any, *args: Any, **kwargs: Any) -> Any:
    """They run inside compiled functions wherever the graph breaks. Neither they nor what they call is the kernel's."""
    if str(frame.f_globals.get("__name__")).startswith(_OURS):
        return ConvertFrameReturn(FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP))
    return convert(converter, frame, *args, **kwargs)


def failed_to_compile(error: BaseException) -> bool | None:
    """False if it met, while it traced, an exception that the code would raise anyway. None if it is not Dynamo's."""
    if not isinstance(error, exc.TorchDynamoException):
        return None
    if isinstance(error, exc.Unsupported) and str(getattr(error, "gb_type", "")).startswith("Observed exception"):
        return False
    return not isinstance(error, exc.TorchRuntimeError)


def reduce_compiled(value: Any) -> Any:
    """What torch.compile returns is compiled again from what it was given, with the same settings."""
    context: Any
    if isinstance(value, OptimizedModule):
        original, context = value._orig_mod, value.dynamo_ctx
    elif inspect.isfunction(value) and getattr(value, "_torchdynamo_wrapper_id", None) == id(value):
        original, context = (
            vars(value)["_torchdynamo_orig_callable"],
            inspect.getclosurevars(value).nonlocals.get("self"),
        )
    else:
        return None
    if not isinstance(context, torch._dynamo.eval_frame.OptimizeContext):
        return None
    return _compile_again, (original, innermost_backend(context.callback), context.fullgraph, context._dynamic)  # type: ignore[arg-type]


def _compile_again(original: Any, backend: Any, fullgraph: bool, dynamic: bool | None) -> Any:
    return torch._dynamo.optimize(backend, nopython=fullgraph, dynamic=dynamic)(original)
