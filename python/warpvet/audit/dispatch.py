"""Keeps an executor busy, and stores each result as it comes."""

import collections
import concurrent.futures
import sqlite3
import time
from collections.abc import Callable

from warpvet.audit.database import read_texts
from warpvet.audit.store import store_result
from warpvet.scheduling.executor import Attempt, Executor
from warpvet.scheduling.task import Task, retry

_POLL_SECONDS = 0.5


def judge_pairs(
    database: sqlite3.Connection, pairs: list[int], executor: Executor, on_verdict: Callable[[str], None]
) -> list[str]:
    """Returns the last error of each pair whose check was lost every time. Those pairs stay pending."""
    # A pair's texts are read only when its turn comes, so it has no task until then.
    waiting: collections.deque[tuple[int, Task | None]] = collections.deque((pair, None) for pair in pairs)
    running: dict[Attempt, tuple[int, Task]] = {}
    abandoned = []
    while waiting or running:
        while waiting and executor.has_room():
            pair, task = waiting.popleft()
            task = task or Task(*read_texts(database, pair))
            running[executor.submit(task)] = pair, task
        if not running:
            time.sleep(_POLL_SECONDS)
        for attempt in concurrent.futures.wait(running, _POLL_SECONDS, concurrent.futures.FIRST_COMPLETED).done:
            pair, task = running.pop(attempt)
            error = attempt.exception()
            if error is None and (report := attempt.result()):
                store_result(database, pair, report.to_dict())
                on_verdict(report.verdict)
            elif again := retry(task, lost=error is not None):
                # It goes last, since a device may have to be drained for it.
                waiting.append((pair, again))
            else:
                abandoned.append(f"{type(error).__name__}: {error}")
    return abandoned
