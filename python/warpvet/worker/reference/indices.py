"""Resizes an example of integers so that it stays what it was: in bounds, distinct, sorted, or a list of offsets.

`extents` gives the new size for each stated one.
"""

import math

import torch


def _indexed_extent(example: torch.Tensor, extents: dict[int, int]) -> int | None:
    """The stated size of the dimension that it most likely indexes."""
    largest = int(example.max())
    return min((stated for stated in extents if stated > largest), default=None)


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


def resized_indices(example: torch.Tensor, shape: list[int], extents: dict[int, int]) -> torch.Tensor | None:
    """None if repeating the example will do. Raises ValueError if no such tensor has this shape."""
    with torch.device("cpu"):
        if example.dim() == 0 or example.min() < 0:
            return None
        is_offsets = example.dim() == 1 and example[0] == 0 and int(example[-1]) in extents and _is_sorted(example)
        stated = int(example[-1]) if is_offsets else _indexed_extent(example, extents)
        bound = int(example.max()) + 1 if stated is None else extents[stated]
        if shape == list(example.shape) and (stated is None or bound == stated):
            return None
        generator = torch.Generator().manual_seed(0)
        if is_offsets:
            inner = _distinct(1, shape[0] - 2, bound - 1, generator)[0].sort().values + 1
            return torch.cat([torch.tensor([0]), inner, torch.tensor([bound])]).to(example.dtype)
        if _has_distinct_rows(example.flatten()):
            drawn = _distinct(1, math.prod(shape), bound, generator).view(shape)
        elif _has_distinct_rows(example):
            drawn = _distinct(math.prod(shape[:-1]), shape[-1], bound, generator).view(shape)
        else:
            return None
        return (drawn.sort().values if _is_sorted(example) else drawn).to(example.dtype)


def _distinct(rows: int, count: int, bound: int, generator: torch.Generator) -> torch.Tensor:
    if not 0 <= count <= bound:
        raise ValueError(f"{count} distinct indices do not fit below {bound}")
    if bound > 64 * count:
        # One from each of `count` equal bands, so that a huge bound costs no memory.
        band = bound // max(count, 1)
        order = torch.stack([torch.randperm(count, generator=generator) for _ in range(rows)])
        return order * band + torch.randint(band, (rows, count), generator=generator)
    return torch.stack([torch.randperm(bound, generator=generator)[:count] for _ in range(rows)])
