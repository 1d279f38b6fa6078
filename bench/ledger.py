"""Results that survive a kill, and the rates that are drawn from them."""

import collections
import concurrent.futures
import functools
import json
import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from warpvet.audit.reports.figures import rate

Record = dict[str, Any]
_MOST_SECONDS = 300


class Ledger:
    """JSON lines, each with a `name`. The last line of a name stands."""

    def __init__(self, path: Path) -> None:
        self._path = path
        text = path.read_bytes() if path.exists() else b""
        # A kill may have cut the last line short.
        whole = text[: text.rfind(b"\n") + 1]
        if whole != text:
            path.write_bytes(whole)
        self.records: dict[str, Record] = {one["name"]: one for one in map(json.loads, whole.splitlines())}

    def add(self, record: Record) -> None:
        self.records[record["name"]] = record
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with open(self._path, "ab", buffering=0) as file:
            file.write(_line(record))

    def tidy(self, names: Iterable[str]) -> None:
        """Keeps one line for each of these names, in their order."""
        draft = self._path.with_suffix(".draft")
        draft.write_bytes(b"".join(_line(self.records[name]) for name in names if name in self.records))
        draft.replace(self._path)


def _line(record: Record) -> bytes:
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"


def _with_alarm(work: Callable[..., Record], call: tuple[Any, ...]) -> Record:
    # Nothing handles the signal, so it ends a process that hangs.
    signal.alarm(_MOST_SECONDS)
    try:
        return work(*call)
    finally:
        signal.alarm(0)


def in_processes(work: Callable[..., Record], calls: Sequence[tuple[Any, ...]], jobs: int) -> Iterator[Record]:
    """Yields results as they come. A call that raises, crashes or hangs is reported, and left for the next run."""
    # Each process is a pool of its own, so that it can be replaced when a call has killed it or spoilt its GPU.
    new_pool = functools.partial(concurrent.futures.ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"))
    waiting = collections.deque(calls)
    idle = [new_pool() for _ in range(min(jobs, len(calls)))]
    running: dict[concurrent.futures.Future[Record], tuple[Any, tuple[Any, ...]]] = {}
    while waiting or running:
        while waiting and idle:
            pool, call = idle.pop(), waiting.popleft()
            running[pool.submit(_with_alarm, work, call)] = pool, call
        for future in concurrent.futures.wait(running, return_when=concurrent.futures.FIRST_COMPLETED).done:
            pool, call = running.pop(future)
            error = future.exception()
            if isinstance(error, concurrent.futures.BrokenExecutor) or "CUDA" in str(error):
                pool.shutdown()
                pool = new_pool()
            idle.append(pool)
            if error:
                print(f"{call[0]}: {type(error).__name__}: {str(error)[:600]}", file=sys.stderr)
            else:
                yield future.result()
    for pool in idle:
        pool.shutdown()


def print_rate(label: str, hits: Sequence[bool]) -> None:
    if hits:
        share = rate(sum(hits), len(hits))
        interval = f"{share['low']:.1%} to {share['high']:.1%}"
        print(f"  {label:32} {share['count']:5} of {share['of']:5}  {share['rate']:6.1%}  ({interval})")
