"""Puts functions in the place of PyTorch's, which tell only the problem's and the kernel's code of a GPU."""

import functools
import sys
import types
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch

CPU = torch.device("cpu")
_LIBRARIES = ("torch", "triton", "warpvet", "numpy", "einops")
# Each function that has been put in the place of one of PyTorch's, and that place, as `module:attribute`.
PLACES: dict[Callable[..., Any], str] = {}


def sees_a_gpu() -> bool:
    """Whether our caller's caller is to be told of a GPU."""
    return sys._getframe(2).f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES


def names_gpu(place: Any) -> bool:
    if isinstance(place, str):
        return place.startswith("cuda")
    return type(place) is int or (isinstance(place, torch.device) and place.type == "cuda")


def pretend(pretended: Callable[..., Any], real: Callable[..., Any]) -> Callable[..., Any]:
    """A function that gives the problem and the kernel one answer, and the libraries another."""

    @functools.wraps(real)
    def answer(*args: Any, **kwargs: Any) -> Any:
        return (pretended if sees_a_gpu() else real)(*args, **kwargs)

    return answer


class Patches:
    def __init__(self) -> None:
        self.are_in_place = True
        self._patches: list[Any] = []

    def replace(self, place: str, value: Any) -> None:
        self._patches.append(mock.patch(place.replace(":", "."), value))
        self._patches[-1].__enter__()
        if isinstance(value, types.FunctionType):
            PLACES[value] = place

    def undo(self) -> None:
        self.are_in_place = False
        while self._patches:
            self._patches.pop().__exit__(None, None, None)
