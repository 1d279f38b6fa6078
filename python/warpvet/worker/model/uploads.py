"""Moves many tensors to a GPU in a few copies, since on a shared one each copy from the host waits for a turn."""

import collections
from collections.abc import Iterable, Iterator

import torch

from warpvet.worker.narrow_floats import is_ordinary_float

_LARGEST_BYTES = 4 << 20
_FEWEST = 8


def moved_together(
    tensors: Iterable[torch.Tensor], device: torch.device
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Some of the tensors, each with a copy that has memory of its own. The others are best moved alone."""
    groups = collections.defaultdict(list)
    for one in tensors:
        if _is_plain(one) and is_ordinary_float(one) and 0 < one.nbytes <= _LARGEST_BYTES:
            groups[one.dtype].append(one)
    for group in groups.values():
        if len(group) >= _FEWEST:
            joined = torch.cat([one.detach().reshape(-1) for one in group]).to(device, non_blocking=True)
            for one, piece in zip(group, joined.split([one.numel() for one in group]), strict=True):
                yield one, piece.as_strided(one.shape, one.stride()).clone()


def _is_plain(tensor: torch.Tensor) -> bool:
    is_dense = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    return is_dense and tensor.is_cpu and tensor.is_contiguous()
