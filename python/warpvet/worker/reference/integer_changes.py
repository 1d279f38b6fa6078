"""The edge cases of an input of integers, or of a mask. Each keeps the structure that the problem gave it."""

from collections.abc import Collection

import torch

from warpvet.protocol.messages import IntegerChange, IntegerPattern
from warpvet.worker.model.structure import is_coded, structure_of
from warpvet.worker.reference.integer_uses import Use

_MOST_SPECIAL_VALUES = 3
_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


def can_be_changed(tensor: torch.Tensor) -> bool:
    return tensor.numel() > 0 and (tensor.dtype in _INTEGERS or _is_mask(tensor))


def changes_for(label: str, tensor: torch.Tensor, use: Use, extents: Collection[int]) -> list[IntegerChange]:
    """`extents` are the dimensions of all the inputs."""
    cases: list[tuple[IntegerPattern, int]]
    if _is_mask(tensor) and use.extent is None:
        # A triangle or a one-hot row is part of the operation.
        cases = [] if structure_of(tensor) else [("rows", 0), ("rows", 1), ("blocks", 0), ("blocks", 1)]
    elif use.extent is None and (_is_offsets(tensor) or _cuts_up(tensor, use, extents)):
        cases = [("empty_segments", 0)]
    else:
        cases = [("some", value) for value in _absent(tensor, use.special_values)]
        cases += [("every", value) for _, value in cases[:1]] + [("repeated", 0)]
        cases += [("some", 0), ("every", 0)] if use.extent is None else [("ends", 0)]
        may_be_negative = use.counts_from_the_end if use.extent else use.depends_on_sign and not use.is_position
        if may_be_negative and tensor.dtype.is_signed and not _is_sorted(tensor):
            cases.append(("negative", 0))
    return [IntegerChange(input=label, pattern=pattern, value=value) for pattern, value in dict.fromkeys(cases)]


def changed(tensor: torch.Tensor, change: IntegerChange, use: Use, seed: int) -> torch.Tensor:
    values = tensor.to("cpu", copy=True)
    flat = values.view(-1)
    chosen = torch.rand(len(flat), generator=torch.Generator().manual_seed(seed % 2**63), device="cpu") < 1 / 3
    chosen[0] = True
    match change.pattern:
        case "some":
            flat[chosen] = change.value
        case "every":
            flat.fill_(change.value)
        case "repeated":
            flat[chosen] = flat[len(flat) // 2].item()
        case "negative":
            flat[chosen] = flat[chosen] - use.extent if use.extent else -flat[chosen]
        case "ends":
            _put_once(flat, 0, 0)
            _put_once(flat, -1, min((use.extent or 1) - 1, torch.iinfo(flat.dtype).max))
        case "empty_segments":
            flat.copy_(_with_empty_segments(flat))
        case "rows" | "blocks":
            _mask(values, change)
    keeps_order = _is_sorted(tensor) and change.pattern in ("some", "repeated", "ends")
    return (values.sort().values if keeps_order else values).to(tensor.device)


def longest_segment(tensor: torch.Tensor) -> int:
    return int((tensor.diff() if _is_offsets(tensor) else tensor).max())


def _is_mask(tensor: torch.Tensor) -> bool:
    return tensor.dtype == torch.bool or (tensor.numel() > 8 and not tensor.is_complex() and is_coded(tensor))


def _is_sorted(tensor: torch.Tensor) -> bool:
    return tensor.dim() > 0 and tensor.size(-1) > 2 and bool((tensor[..., 1:] >= tensor[..., :-1]).all())


def _is_offsets(tensor: torch.Tensor) -> bool:
    return tensor.dim() == 1 and len(tensor) > 1 and bool(tensor[0] == 0) and bool((tensor[1:] >= tensor[:-1]).all())


def _cuts_up(tensor: torch.Tensor, use: Use, extents: Collection[int]) -> bool:
    """Whether it holds the lengths of an axis's parts, or where each of them ends."""
    if tensor.dim() != 1 or not use.is_position:
        return False
    return int(tensor.sum()) in extents or (_is_sorted(tensor) and int(tensor[-1]) in extents)


def _absent(tensor: torch.Tensor, values: list[int]) -> list[int]:
    limits = torch.iinfo(tensor.dtype)
    fitting = (value for value in dict.fromkeys(values) if limits.min <= value <= limits.max)
    return [value for value in fitting if not (tensor == value).any()][:_MOST_SPECIAL_VALUES]


def _put_once(flat: torch.Tensor, place: int, value: int) -> None:
    """By a swap, so that distinct values stay distinct."""
    flat[flat == value] = flat[place].item()
    flat[place] = value


def _with_empty_segments(flat: torch.Tensor) -> torch.Tensor:
    """The first, the last and a middle one give their elements to a neighbour."""
    is_running = _is_offsets(flat) or _is_sorted(flat)
    first = int(_is_offsets(flat))
    lengths = flat.diff(prepend=flat.new_zeros(1)) if is_running else flat.clone()
    segments = lengths[first:]
    count = len(segments)
    for empty, neighbour, least in ((0, 1, 2), (-1, -2, 3), (count // 2, count // 2 + 1, 6)):
        if count >= least:
            segments[neighbour] += segments[empty]
            segments[empty] = 0
    return lengths.cumsum(0) if is_running else lengths


def _mask(mask: torch.Tensor, change: IntegerChange) -> None:
    codes = (False, True) if mask.dtype == torch.bool else (mask.min().item(), mask.max().item())
    value, other = codes[change.value != 0], codes[change.value == 0]
    rows = mask.view(-1, mask.size(-1) if mask.dim() else 1)
    if change.pattern == "rows":
        rows[::3] = value
        return
    # Each row keeps an element of the other sort, since its answer may be undefined without one.
    run = rows.size(1) - max(1, rows.size(1) // 8)
    rows[::2, :run], rows[::2, -1] = value, other
    rows[1::2, rows.size(1) - run :], rows[1::2, 0] = value, other
