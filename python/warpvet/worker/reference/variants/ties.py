"""Runs the reference with other answers for a top-k or an unstable sort, which may put equal values in any order."""

from collections.abc import Iterable
from typing import Any

import torch

from warpvet.worker.devices.torch_internals import arguments_by_name
from warpvet.worker.model.operations import Operation, OperationMode, leaves_ties_open, name_of


class TieBreaking(OperationMode):
    """It follows the candidate's outputs where they are a valid answer, and else takes the variant's own order."""

    def __init__(self, variant: str, followed: list[torch.Tensor]) -> None:
        super().__init__()
        self._order = variant.removeprefix("ties_") if variant.startswith("ties_") else None
        self._followed = followed
        self._chosen: list[torch.Tensor] = []

    def shows_every_choice(self, outputs: Iterable[torch.Tensor]) -> bool:
        """If so the candidate's choices can be checked one by one, and another order must not excuse them."""
        flat = [output.flatten() for output in outputs if not output.is_floating_point()]
        return all(any(torch.equal(one.long(), chosen.flatten()) for one in flat) for chosen in self._chosen)

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        result = operation(*args, **kwargs)
        if not leaves_ties_open(operation, kwargs) or args[0].dim() == 0 or result[1].numel() == 0:
            return result
        named = arguments_by_name(operation, args, kwargs)
        source, axis, (values, indices) = args[0], named.get("dim", -1), result
        descending = named.get("largest", True) if name_of(operation) == "topk" else named.get("descending", False)
        if self._order:
            indices = self._in_order(source, axis, descending).narrow(axis, 0, indices.size(axis))
        else:
            indices = self._follow(source, axis, values, indices, is_sorted=named.get("sorted", True))
        self._chosen.append(indices)
        return values.copy_(source.gather(axis, indices)), result[1].copy_(indices)

    def _in_order(self, source: torch.Tensor, axis: int, descending: bool) -> torch.Tensor:
        length = source.size(axis)
        places = torch.arange(length, device="cpu")
        if self._order == "last":
            places = places.flip(0)
        elif self._order == "shuffled":
            places = torch.randperm(length, generator=torch.Generator().manual_seed(0), device="cpu")
        places = places.to(source.device)
        return places[source.index_select(axis, places).sort(stable=True, dim=axis, descending=descending).indices]

    def _follow(
        self, source: torch.Tensor, axis: int, values: torch.Tensor, indices: torch.Tensor, is_sorted: bool
    ) -> torch.Tensor:
        fitting = [
            one.to(source.device).view(indices.shape) for one in self._followed if one.numel() == indices.numel()
        ]
        for output in sorted(fitting, key=lambda one: not one.is_floating_point()):
            if output.is_floating_point():
                if not is_sorted:
                    ranks = output.argsort(axis).argsort(axis)
                    indices = indices.gather(axis, source.gather(axis, indices).argsort(axis).gather(axis, ranks))
                continue
            offered = output.long().clamp(0, source.size(axis) - 1)
            got, wanted = source.gather(axis, offered), values
            if not is_sorted:
                got, wanted = got.sort(axis).values, wanted.sort(axis).values
            is_equal = ((got == wanted) | ((got != got) & (wanted != wanted))) & (offered == output)
            is_distinct = (offered.sort(axis).values.diff(dim=axis) != 0).all(axis, keepdim=True)
            indices = torch.where(is_equal.all(axis, keepdim=True) & is_distinct, offered, indices)
        return indices
