"""Keeps an executor busy, and has a task that ended with no report run again."""

import collections
import threading
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from warpvet.report import Report
from warpvet.scheduling.executor import Attempt, Executor
from warpvet.scheduling.task import MachineUnusable, Task, retry

# A node that joins a cluster wakes nobody.
_POLL_SECONDS = 0.5

Key = TypeVar("Key")


class Dispatcher(Generic[Key]):
    """One thread calls `submit` and `collect` by turns. Any thread may call `add`."""

    def __init__(self, executor: Executor, task_of: Callable[[Key], Task], retries_first: bool) -> None:
        """`task_of` is called when a key's turn comes. Without `retries_first`, another attempt goes last."""
        self._executor, self._task_of, self._retries_first = executor, task_of, retries_first
        self._waiting: collections.deque[tuple[Key, Task | None]] = collections.deque()
        self._running: dict[Attempt, tuple[Key, Task]] = {}
        self._changed = threading.Event()

    def add(self, key: Key) -> None:
        self._waiting.append((key, None))
        self._changed.set()

    def has_work(self) -> bool:
        return bool(self._waiting or self._running)

    def submit(self) -> None:
        """Fills the executor's room. If the executor raises, every task that it did not take still waits."""
        # An attempt that has ended is collected first, since its task may have to go ahead of the others.
        while self._executor.has_room() and self._waiting and not any(attempt.done() for attempt in self._running):
            key, task = self._waiting[0]
            task = task or self._task_of(key)
            attempt = self._executor.submit(task)
            self._waiting.popleft()
            self._running[attempt] = key, task
            attempt.add_done_callback(lambda attempt: self._changed.set())

    def collect(self) -> Iterator[tuple[Key, Report | BaseException]]:
        """Waits a moment for news. Yields each task that has ended, with its report or with its last error."""
        self._changed.wait(_POLL_SECONDS)
        self._changed.clear()
        for attempt in [attempt for attempt in self._running if attempt.done()]:
            key, task = self._running.pop(attempt)
            error = attempt.exception()
            if error is None and (report := attempt.result()):
                yield key, report
            elif not isinstance(error, MachineUnusable) and (again := retry(task, lost=error is not None)):
                (self._waiting.appendleft if self._retries_first else self._waiting.append)((key, again))
            else:
                assert error is not None
                yield key, error

    def withdraw(self) -> list[Key]:
        """Gives up every task that is waiting."""
        return [self._waiting.popleft()[0] for _ in range(len(self._waiting))]
