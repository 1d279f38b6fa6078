"""Shares out the memory of a machine's devices among checks."""

import collections
import contextlib
import dataclasses
import math
import threading
from collections.abc import Iterator

# As shares of a device. Running checks still grow, so a new one must leave them the first.
_SPARE = 1 / 5
_NEARLY_FULL = 1 / 32


@dataclasses.dataclass(eq=False)
class Lease:
    device: str
    amount: int
    # Whether another check was on the device at any time.
    shared: bool = False
    # Whether the device was seen to be nearly full meanwhile.
    ran_low: bool = False


class Budget:
    """Checks are served in turn, so that small ones cannot keep a large one waiting for ever."""

    def __init__(self, capacities: dict[str, int]) -> None:
        self._capacities = capacities
        self._measured = dict.fromkeys(capacities, math.inf)
        self._leases: list[Lease] = []
        self._line: collections.deque[object] = collections.deque()
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def reserve(self, need: int, alone: bool = False) -> Iterator[Lease]:
        turn = object()
        with self._changed:
            self._line.append(turn)
            while self._line[0] is not turn or (lease := self._offer(need, alone)) is None:
                self._changed.wait()
            self._line.popleft()
            for other in self._leases:
                if other.device == lease.device:
                    other.shared = lease.shared = True
            self._leases.append(lease)
            self._changed.notify_all()
        try:
            yield lease
        finally:
            with self._changed:
                self._leases.remove(lease)
                self._changed.notify_all()

    def note_free(self, device: str, free: int) -> None:
        """What is really free there. A reservation is only an estimate, and other programs make none."""
        with self._changed:
            self._measured[device] = free
            for lease in self._leases:
                lease.ran_low |= lease.device == device and free < _NEARLY_FULL * self._capacities[device]
            self._changed.notify_all()

    def _offer(self, need: int, alone: bool) -> Lease | None:
        # What fits no device gets the whole of a large one. Cards of one model differ a little.
        least = min(need, 0.95 * max(self._capacities.values()))
        offers = []
        for device, capacity in self._capacities.items():
            free = capacity - sum(lease.amount for lease in self._leases if lease.device == device)
            amount = capacity if alone else min(need, capacity)
            is_crowded = free < capacity and self._measured[device] < amount + _SPARE * capacity
            if capacity >= least and amount <= free and not is_crowded:
                offers.append((free / capacity, Lease(device, amount)))
        return max(offers, key=lambda offer: offer[0])[1] if offers else None
