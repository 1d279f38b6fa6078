"""Carries the structure of a given tensor over to new values, where no source says how it was made."""

from collections.abc import Callable

import torch
from torch.utils.weak import WeakIdKeyDictionary

from warpvet.worker.narrow_floats import PACKED

# The host looks at so many sooner than a GPU loads the kernels for it.
_FEW_ELEMENTS = 1 << 20
# A structure may not show at another size: one row is no triangle, and one element is no mask.
_ORIGINALS = WeakIdKeyDictionary()


def inherit_structure(resized: torch.Tensor, example: torch.Tensor) -> None:
    _ORIGINALS[resized] = example


def is_coded(example: torch.Tensor) -> bool:
    """A mask or a set of targets, whose few values are not free to change."""
    if example.dtype == PACKED:
        return False
    values = set(_ORIGINALS.get(example, example).flatten()[:4096].tolist())
    return len(values) == 2 and any(values == code for code in ({0, 1}, {-1, 1}, {0, -torch.inf}))


def structure_of(example: torch.Tensor) -> list[Callable[[torch.Tensor], torch.Tensor]]:
    """The steps that give other values the same structure; none if it has none."""
    example = _ORIGINALS.get(example, example)
    if example.dim() == 0 or example.size(-1) < 2 or example.numel() == 0 or example.dtype == PACKED:
        return []
    given = (example.detach().cpu() if example.numel() <= _FEW_ELEMENTS else example.detach()).float()
    if given.min() >= 0 and bool(((given.sum(-1) - 1).abs() < 1e-3).all()):
        return [_one_hot if is_coded(given) else lambda values: values.softmax(-1)]
    if example.dim() < 2 or example.size(-2) < 2 or bool((given == given.flatten()[0]).all()):
        return []
    return [step for step in (torch.triu, torch.tril, _symmetric) if torch.equal(given, step(given))]


def _one_hot(values: torch.Tensor) -> torch.Tensor:
    return torch.zeros_like(values).scatter_(-1, values.argmax(-1, keepdim=True), 1)


def _symmetric(values: torch.Tensor) -> torch.Tensor:
    return values.triu() + values.triu(1).mT if values.size(-1) == values.size(-2) else torch.zeros_like(values)
