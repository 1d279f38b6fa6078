"""How the ranks of a context-parallel call share out its tokens, and what they send each other.

The tokens are cut into equal parts, which form a chain. A rank has one part, or in fla's zigzag layout two. A sequence
may enter a part from the one before, and one may leave it for the next.
"""

import contextlib
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from warpvet._native import UsageError

_MOST_PARTS = 2
# A description of a call has as many numbers whatever the call, and none is negative.
_WORDS = 24
_FAILED = -1


class Part(NamedTuple):
    position: int
    enters: bool
    leaves: bool
    # Of the rank's sequences.
    first: int
    last: int

    @property
    def is_crossed(self) -> bool:
        """By one sequence, from end to end."""
        return self.enters and self.leaves and self.first == self.last


class Group:
    """A pass opens with a message from every rank. One that left its own out would pair with the others' next call."""

    def __init__(self, context: Any, device: torch.device) -> None:
        self._group, self._device = _field(context, "group"), device
        self.size, self.rank = dist.get_world_size(self._group), dist.get_rank(self._group)
        self._is_awaited = False

    @contextlib.contextmanager
    def one_pass(self) -> Iterator[None]:
        """If this rank raises before it has described its call, it tells the others so."""
        self._is_awaited = True
        try:
            yield
        except Exception:
            if self._is_awaited:
                self._open([])
            raise

    def describe(self, words: list[int]) -> list[list[int]]:
        """Gives each rank's."""
        said = self._open(words)
        if failed := [rank for rank, theirs in enumerate(said) if theirs[0] == _FAILED]:
            raise RuntimeError(f"rank {failed[0]} of cp_context could not make this call, and has raised the reason")
        return said

    def gather(self, own: Tensor) -> list[Tensor]:
        gathered = [torch.empty_like(own) for _ in range(self.size)]
        dist.all_gather(gathered, own, self._group)
        return gathered

    def _open(self, words: list[int]) -> list[list[int]]:
        self._is_awaited = False
        message = torch.tensor(words + [_FAILED] * (_WORDS - len(words)), device=self._device)
        return torch.stack(self.gather(message)).tolist()


def _field(context: Any, name: str) -> Any:
    if (value := getattr(context, name, None)) is None:
        raise UsageError(f"cp_context must be what fla's build_cp_context gives, and has no {name}")
    return value


class Ranks:
    """Reads an FLACPContext, or any object that has its fields."""

    def __init__(self, context: Any, group: Group) -> None:
        self.group, self.cu_seqlens = group, _field(context, "cu_seqlens")
        on_host = getattr(context, "cu_seqlens_cpu", None)
        self.offsets: list[int] = (self.cu_seqlens if on_host is None else on_host).tolist()
        self._layout = layout = getattr(context, "layout", "contiguous")
        last, rank = len(self.offsets) - 2, group.rank
        if layout == "contiguous":
            self.parts = [Part(rank, not context.is_first_rank, not context.is_last_rank, 0, last)]
        elif layout == "zigzag":
            starts, ends, front = context.is_first_by_part, context.is_last_by_part, context.front_num_seqs
            self.parts = [
                Part(rank, not starts[0], not ends[0], 0, front - 1),
                Part(2 * group.size - 1 - rank, not starts[1], not ends[1], front, last),
            ]
        else:
            raise UsageError(f"cp_context's layout must be contiguous or zigzag, and is {layout!r}")
        if not all(0 <= part.first <= part.last <= last for part in self.parts):
            raise UsageError(f"each part of cp_context must have a sequence, and its offsets are {self.offsets}")

    def agree(self, facts: Mapping[str, object]) -> list[Part]:
        """Gives the whole chain, or raises on every rank. Ranks that differed would send messages of other sizes."""
        facts = {**facts, "the layout": self._layout}
        digests = [zlib.crc32(repr(value).encode()) for value in facts.values()]
        parts = [int(field) for index in range(_MOST_PARTS) for field in self.parts[index % len(self.parts)]]
        said = self.group.describe(digests + parts)
        for rank, theirs in enumerate(said):
            for (name, value), own, other in zip(facts.items(), digests, theirs, strict=False):
                if own != other:
                    raise RuntimeError(
                        f"the ranks of cp_context disagree: {name} is {value} here, but not on rank {rank}"
                    )
        width = len(Part._fields)
        fields = [row[len(digests) + index * width :][:width] for row in said for index in range(len(self.parts))]
        chain = sorted(Part(at, bool(enters), bool(leaves), first, last) for at, enters, leaves, first, last in fields)
        ends = zip([False, *(part.leaves for part in chain)], [*(part.enters for part in chain), False], strict=True)
        for position, (leaves, enters) in enumerate(ends):
            if leaves != enters:
                raise RuntimeError(
                    f"the ranks of cp_context disagree on whether a sequence goes on into part {position} "
                    f"of the {len(chain)} equal parts of the tokens, which count from 0"
                )
        return chain

    def exchange(self, messages: Sequence[Tensor]) -> list[Tensor]:
        """Takes a message for each of this rank's parts, and gives one for each part of the chain."""
        gathered = self.group.gather(torch.stack(list(messages)))
        return [one[0] for one in gathered] + [one[1] for one in reversed(gathered) if len(one) > 1]
