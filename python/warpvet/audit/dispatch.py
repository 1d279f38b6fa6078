"""Keeps a crew busy, and stores each result as it comes."""

import collections
import concurrent.futures
import sqlite3
import time
from collections.abc import Callable

from warpvet.audit.crew import Answer, Crew
from warpvet.audit.database import read_texts
from warpvet.audit.station import Task
from warpvet.audit.store import store_result

_MOST_LOSSES = 3
_POLL_SECONDS = 0.5


def judge_pairs(
    database: sqlite3.Connection, pairs: list[int], crew: Crew, on_verdict: Callable[[str], None]
) -> list[str]:
    """Returns why, for each pair whose check was lost every time. Those stay pending."""
    waiting = collections.deque((pair, False) for pair in pairs)
    running: dict[Answer, int] = {}
    losses: collections.Counter[int] = collections.Counter()
    abandoned = []
    while waiting or running:
        while waiting and crew.has_room():
            pair, alone = waiting.popleft()
            running[crew.submit(Task(*read_texts(database, pair), alone))] = pair
        if not running:
            time.sleep(_POLL_SECONDS)
        for answer in concurrent.futures.wait(running, _POLL_SECONDS, concurrent.futures.FIRST_COMPLETED).done:
            pair = running.pop(answer)
            if error := answer.exception():
                losses[pair] += 1
                if losses[pair] == _MOST_LOSSES:
                    abandoned.append(f"{type(error).__name__}: {error}")
                else:
                    # If it is what ends its worker, the last try takes no other check with it.
                    waiting.append((pair, losses[pair] == _MOST_LOSSES - 1))
            elif (report := answer.result()) is None:
                # At the end, since a device must be drained for it.
                waiting.append((pair, True))
            else:
                store_result(database, pair, report)
                on_verdict(report["verdict"])
    return abandoned
