"""The inputs among which a witness is sought. It is one plain list for every parent, and knows nothing of the gates."""

import dataclasses
import itertools
import math
import random
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor


@dataclasses.dataclass(frozen=True)
class Trial:
    """With no field given, it is the problem as it is stated."""

    # The numbers at the top of the problem's file that are changed.
    numbers: dict[str, float] = dataclasses.field(default_factory=dict)
    values: str = "drawn"
    integers: str = "drawn"
    dtype: str = "float32"
    layout: str = "dense"
    other_weights: bool = False
    gradient_layout: str = "dense"
    # The position of a float input or weight that needs no gradient.
    frozen: int | None = None
    backwards: int = 1
    config: int = 0
    # The tensors are too large to fill, so only the addresses of the first and last programs are watched.
    hollow: bool = False
    seed: int = 0

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value != getattr(_STATED, name)}


_STATED = Trial()
# One long size makes a huge tensor where it is two of its dimensions.
_MOST_ELEMENTS = 2**23


def _sprinkled(tensor: Tensor, value: float, share: float) -> Tensor:
    chosen = torch.rand(tensor.shape) < share
    chosen.view(-1)[torch.randint(max(1, tensor.numel()), (min(1, tensor.numel()),))] = True
    return tensor.masked_fill(chosen, value)


def _first_half(tensor: Tensor, value: float) -> Tensor:
    return tensor.masked_fill(torch.arange(tensor.shape[-1]) < tensor.shape[-1] // 2, value)


# Each is given a draw from the normal distribution.
VALUES: dict[str, Callable[[Tensor], Tensor]] = {
    "normal": lambda x: x,
    "negative": lambda x: -1 - x.abs(),
    "times 5": lambda x: x * 5,
    "times 100": lambda x: x * 100,
    "times 1e5": lambda x: x * 1e5,
    "times 1e-3": lambda x: x * 1e-3,
    "times 1e-6": lambda x: x * 1e-6,
    "near 30": lambda x: x + 30,
    "near -200": lambda x: x - 200,
    "near -1e5": lambda x: x - 1e5,
    "whole": lambda x: (x * 3).round(),
    "half zeros": lambda x: _sprinkled(x, 0, 0.5),
    "zeros": torch.zeros_like,
    "ones": torch.ones_like,
}
NONFINITE: dict[str, Callable[[Tensor], Tensor]] = {
    "a NaN": lambda x: _sprinkled(x, math.nan, 0),
    "an Inf": lambda x: _sprinkled(x, math.inf, 0),
    "some -Inf": lambda x: _sprinkled(x, -math.inf, 0.1),
    "-Inf first": lambda x: _first_half(x, -math.inf),
}
# Each is given the problem's own draw. Those that the reference refuses are dropped.
INTEGERS: dict[str, Callable[[Tensor], Tensor]] = {
    "zeros": torch.zeros_like,
    "all the largest": lambda x: x.max().expand(x.shape).clone(),
    "some zeros": lambda x: _sprinkled(x, 0, 0.3),
    "zeros first": lambda x: _first_half(x, 0),
    "some -1": lambda x: _sprinkled(x, -1, 0.3),
    "some -100": lambda x: _sprinkled(x, -100, 0.3),
    "plus one": lambda x: x + torch.ones_like(x),
}


def _inside(tensor: Tensor, width: int, columns: slice) -> Tensor:
    # The gaps hold what torch.empty gives, which is NaN or the largest integer while the search runs.
    return tensor.new_empty(*tensor.shape[:-1], width)[..., columns].copy_(tensor)


def _reversed_axes(tensor: Tensor) -> Tensor:
    axes = list(range(tensor.dim()))[::-1]
    return tensor.permute(axes).contiguous().permute(axes)


LAYOUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "dense": lambda x: x,
    "transposed": _reversed_axes,
    "every other": lambda x: _inside(x, 2 * x.shape[-1], slice(None, None, 2)),
    "a slice": lambda x: _inside(x, x.shape[-1] + 5, slice(2, -3)),
    "broadcast": lambda x: x[:1].clone().expand(x.shape),
}


def _one_change(sizes: dict[str, int], reals: dict[str, float], has_backward: bool) -> Iterator[dict[str, Any]]:
    yield {"numbers": {name: size + 1 for name, size in sizes.items()}}
    yield {"numbers": {name: size - 2 for name, size in sizes.items()}}
    yield from ({"values": name} for name in VALUES)
    yield from ({"layout": name} for name in LAYOUTS)
    yield from ({"integers": name} for name in INTEGERS)
    yield from ({"dtype": "float16"}, {"dtype": "bfloat16"}, {"other_weights": True}, {"config": 1}, {"config": 2})
    for name, size in sizes.items():
        yield from ({"numbers": {name: other}} for other in (size - 1, size + 1, 1, 2 * size, 3 * size + 6, 0))
    for name, real in reals.items():
        yield from ({"numbers": {name: other}} for other in (real / 2, real + 0.1))
    if has_backward:
        yield from ({"gradient_layout": name} for name in LAYOUTS)
        yield from ({"frozen": 0}, {"frozen": 1}, {"backwards": 2})
    yield from ({"values": name} for name in NONFINITE)


def _mixed(draw: random.Random, sizes: dict[str, int]) -> dict[str, Any]:
    return {
        "numbers": {name: draw.randint(2, size + size // 2) for name, size in sizes.items()},
        "values": draw.choice([*VALUES, *NONFINITE]),
        "integers": draw.choice(["drawn", "drawn", "some zeros"]),
        "dtype": draw.choice(["float32", "float32", "float16"]),
        "layout": draw.choice(["dense"] * 8 + list(LAYOUTS)),
        "other_weights": draw.random() < 0.5,
        "seed": draw.randrange(1000),
    }


def trials_for(
    stated: dict[str, float], has_backward: bool, elements: Callable[[dict[str, float]], int], seed: int
) -> Iterator[Trial]:
    """The simplest come first. `elements` gives the size of the largest input or weight, at other numbers."""
    sizes = {name: value for name, value in stated.items() if isinstance(value, int)}
    reals = {name: value for name, value in stated.items() if isinstance(value, float)}
    yield Trial()
    yield from (Trial(**change) for change in _one_change(sizes, reals, has_backward))
    draw = random.Random(seed)
    yield from (Trial(**_mixed(draw, sizes)) for _ in range(24))
    for name, long in itertools.product(sizes, (1100, 4500, 70_000)):
        narrow: dict[str, float] = {other: long if other == name else 2 if long < 2000 else 1 for other in sizes}
        if elements(narrow) <= _MOST_ELEMENTS:
            yield Trial(numbers=narrow)
    for name in sizes:
        yield Trial(numbers={name: 70_000}, hollow=True)
    for names in [*itertools.combinations(sizes, 1), *itertools.combinations(sizes, 2)]:
        for doublings in range(4, 32):
            numbers: dict[str, float] = {name: sizes[name] * 3 << doublings for name in names}
            if elements(numbers) > 2**31:
                yield Trial(numbers=numbers, hollow=True)
                break
