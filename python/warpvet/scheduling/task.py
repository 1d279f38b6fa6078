"""One check to be made, and the ways in which it can end with no report."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator
from typing import Any

MOST_LOSSES = 3


class MachineUnusable(Exception):
    """This machine can judge nothing more."""


class CheckLost(Exception):
    """A check came to no end, through no fault of its kernel."""


@dataclasses.dataclass
class TimeLimit:
    """The seconds that are left to a task. Waiting for a device costs none."""

    left: float

    @contextlib.contextmanager
    def spend(self) -> Iterator[float]:
        """Yields what is left, and charges the time until the block ends."""
        started = time.monotonic()
        try:
            yield self.left
        finally:
            self.left -= time.monotonic() - started


@dataclasses.dataclass(frozen=True)
class Task:
    # Texts as the user gave them. They come with no folder, so the kernel is shown no file of the user's.
    problem: str
    kernel: str
    # The options that differ from the scheduler's.
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    # Whether to run PyTorch's profiler after the timing.
    profile: bool = False
    # For all its attempts together. With none, each attempt has the time that the scheduler's options give a check.
    time_limit: TimeLimit | None = dataclasses.field(default=None, repr=False)
    # The name of the problem's class. That of the kernel has "New" after it.
    entry_point: str = "Model"
    # Whether it must have a device to itself.
    alone: bool = False
    # Whether it has been judged once on a GPU that was nearly full.
    was_starved: bool = False
    losses: int = 0


def retry(task: Task, lost: bool) -> Task | None:
    """The next attempt at a task that was lost, or else disturbed by another check. None if it is given up."""
    losses = task.losses + lost
    if losses == MOST_LOSSES:
        return None
    # The task may itself be what ends its worker, so its last attempt takes no other check with it.
    return dataclasses.replace(task, losses=losses, alone=task.alone or not lost or losses == MOST_LOSSES - 1)
