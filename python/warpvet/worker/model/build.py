"""Makes a model from a class and its arguments, or from a pickled callable."""

import dataclasses
import functools
import inspect
import pickle
from collections.abc import Callable
from typing import Any

import torch

from warpvet.worker.failures import Failed


@dataclasses.dataclass
class InitCall:
    """A constructor's arguments, where some are given by name."""

    positional: tuple[Any, ...]
    keywords: dict[str, Any]


class FunctionModule(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function
        # The weights that it reaches must be matched and varied as a module's are.
        for name, value in _captured_by(function).items():
            if isinstance(value, torch.nn.Module | torch.nn.Parameter):
                setattr(self, f"captured_{name}", value)

    def forward(self, *args: Any) -> Any:
        return self.function(*args)


def _captured_by(function: Any) -> dict[str, Any]:
    if isinstance(function, functools.partial):
        return _captured_by(function.func) | {str(at): one for at, one in enumerate(function.args)} | function.keywords
    if inspect.ismethod(function):
        return {"self": function.__self__}
    if not inspect.isfunction(function):
        return dict(getattr(function, "__dict__", {}))
    reached = inspect.getclosurevars(function)
    return {**reached.globals, **reached.nonlocals}


def load_callable(pickled: bytes | None) -> torch.nn.Module:
    """A new copy of what the caller of assert_conforms passed."""
    assert pickled is not None
    loaded = pickle.loads(pickled)
    return loaded if isinstance(loaded, torch.nn.Module) else FunctionModule(loaded)


def build_model(model_class: Any, init_arguments: Any) -> torch.nn.Module:
    if isinstance(init_arguments, InitCall):
        model = model_class(*init_arguments.positional, **init_arguments.keywords)
    elif isinstance(init_arguments, dict):
        model = model_class(**init_arguments)
    else:
        model = model_class(*init_arguments or ())
    if not isinstance(model, torch.nn.Module):
        raise Failed("exception", f"{type(model).__name__} is not a torch.nn.Module")
    return model
