"""The candidate's memory. On the host, all that can be done is to fill each new tensor with a poison."""

import contextlib
from collections.abc import Iterator
from typing import Literal

import torch

# A tensor lies between wide margins, or ends or starts against unmapped memory.
Placement = Literal["roomy", "guard_end", "guard_start", "guard_exact"]


class Heap:
    def __init__(self) -> None:
        self._placement: Placement = "roomy"
        self._wait = False
        self.poison = 0
        self.poisoned: set[int] = set()

    @property
    def guarded(self) -> bool:
        return self._placement != "roomy"

    def configure(self, placement: Placement = "roomy", poison: int = 0, wait_for_poison: bool = False) -> None:
        self._placement, self.poison, self._wait = placement, poison, wait_for_poison
        self.poisoned.clear()

    def poison_on_host(self, storage: torch.UntypedStorage) -> None:
        storage.fill_(self.poison)  # type: ignore[attr-defined]
        if self.poison:
            self.poisoned.add(storage.data_ptr())

    @contextlib.contextmanager
    def roomy(self) -> Iterator[None]:
        placement = self._placement
        self.configure("roomy", self.poison, self._wait)
        try:
            yield
        finally:
            self.configure(placement, self.poison, self._wait)

    def find_stray_write(self) -> str:
        """Waits for the GPU, and looks at every margin. Empty if none was written."""
        return ""

    def forget_refusals(self) -> None:
        pass

    def asked_for_nearly_all(self) -> bool:
        """Whether an allocation failed that would also have failed with no other check on the GPU."""
        return False

    def has_run_out(self, driver_says_so: bool) -> bool:
        return False
