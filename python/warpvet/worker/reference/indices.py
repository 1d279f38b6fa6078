"""Resizes an example of integers so that it stays what it was: in bounds, distinct, sorted, or a list of offsets.

`extents` gives the new size for each stated one.
"""

import math

import torch


def _indexed_extent(example: torch.Tensor, extents: dict[int, int]) -> int | None:
    """The stated size of the dimension that it most likely indexes."""
    largest = int(example.max())
    return min((stated for stated in extents if stated > largest), default=None)


def bounding_extents(example: torch.Tensor, extents: dict[int, int]) -> list[int]:
    """The stated sizes whose change may change its values."""
    return [one for one in (int(example.max()), _indexed_extent(example, extents)) if one and one in extents]


def _is_sorted(example: torch.Tensor) -> bool:
    return example.dim() > 0 and example.size(-1) > 2 and bool((example.diff() >= 0).all())


def _has_distinct_rows(rows: torch.Tensor) -> bool:
    return rows.size(-1) > 1 and bool((rows.sort().values.diff() > 0).all())


def keep_in_bounds(example: torch.Tensor, tiled: torch.Tensor, extents: dict[int, int]) -> torch.Tensor:
    """A negative value, such as a label to ignore, stays as it is."""
    if (largest := int(example.max())) in extents:
        tiled = tiled.clamp(max=extents[largest])  # They may be lengths.
    if (indexed := _indexed_extent(example, extents)) is not None:
        tiled = torch.where(tiled < 0, tiled, tiled % extents[indexed])
    return tiled.sort().values if _is_sorted(example) else tiled


def resized_indices(
    example: torch.Tensor, shape: list[int], extents: dict[int, int], only_check: bool
) -> torch.Tensor | None:
    """None if repeating the example will do. Raises ValueError if no such tensor has this shape."""
    with torch.device("cpu"):
        if example.dim() == 0 or example.min() < 0:
            return None
        is_offsets = example.dim() == 1 and example[0] == 0 and int(example[-1]) in extents and _is_sorted(example)
        stated = int(example[-1]) if is_offsets else _indexed_extent(example, extents)
        bound = int(example.max()) + 1 if stated is None else extents[stated]
        if shape == list(example.shape) and (stated is None or bound == stated):
            return None
        if is_offsets:
            rows, count, choices = 1, shape[0] - 2, bound - 1
        elif _has_distinct_rows(example.flatten()):
            rows, count, choices = 1, math.prod(shape), bound
        elif _has_distinct_rows(example):
            rows, count, choices = math.prod(shape[:-1]), shape[-1], bound
        else:
            return None
        if not 0 <= count <= choices:
            raise ValueError(f"{count} distinct indices do not fit below {choices}")
        if only_check:
            return None
        drawn = _distinct(rows, count, choices)
        if is_offsets:
            return torch.cat([torch.tensor([0]), drawn[0].sort().values + 1, torch.tensor([bound])]).to(example.dtype)
        drawn = drawn.view(shape)
        return (drawn.sort().values if _is_sorted(example) else drawn).to(example.dtype)


def _distinct(rows: int, count: int, bound: int) -> torch.Tensor:
    generator = torch.Generator().manual_seed(0)

    def shuffled(length: int) -> torch.Tensor:
        return torch.empty(rows, length, dtype=torch.int64).random_(generator=generator).argsort()

    if bound > 4 * count:
        # One from each of `count` equal bands, so that a huge bound costs no memory.
        band = bound // max(count, 1)
        return shuffled(count) * band + torch.randint(band, (rows, count), generator=generator)
    return shuffled(bound)[:, :count].contiguous()
