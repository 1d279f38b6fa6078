"""Has an audit's pairs judged, and stores each result as it comes."""

import sqlite3
from collections.abc import Callable

from warpvet.audit.database import read_texts
from warpvet.audit.store import store_result
from warpvet.scheduling.dispatcher import Dispatcher
from warpvet.scheduling.executor import Executor
from warpvet.scheduling.task import MachineUnusable, Task


def judge_pairs(
    database: sqlite3.Connection, pairs: list[int], executor: Executor, on_verdict: Callable[[str], None]
) -> list[str]:
    """Returns the last error of each pair whose check was lost every time. Those pairs stay pending."""
    # Another attempt goes last, since a device may have to be drained for it.
    dispatcher = Dispatcher[int](executor, lambda pair: Task(*read_texts(database, pair)), retries_first=False)
    for pair in pairs:
        dispatcher.add(pair)
    abandoned = []
    while dispatcher.has_work():
        dispatcher.submit()
        for pair, outcome in dispatcher.collect():
            if isinstance(outcome, MachineUnusable):
                raise outcome
            if isinstance(outcome, BaseException):
                abandoned.append(f"{type(outcome).__name__}: {outcome}")
            else:
                store_result(database, pair, outcome.to_dict())
                on_verdict(outcome.verdict)
    return abandoned
