"""Holds the server's tasks, from their arrival until newer results push theirs out."""

import collections
import concurrent.futures
import dataclasses
import hashlib
import threading
import time
from typing import Any

from warpvet._native import CannotJudge
from warpvet.audit.station import Lost, Station, Unfit
from warpvet.serve import Refusal
from warpvet.serve.protocol import Order, no_result, result_of

_MOST_RESULTS = 4096
_MOST_LOSSES = 3


@dataclasses.dataclass
class Ticket:
    digest: bytes
    answer: concurrent.futures.Future[dict[str, Any]]

    def status(self) -> str:
        if self.answer.done():
            return str(self.answer.result()["status"])
        return "processing" if self.answer.running() else "pending"


class Desk:
    def __init__(self, station: Station, jobs: int, capacity: int) -> None:
        self._station = station
        self.capacity = capacity
        self._threads = concurrent.futures.ThreadPoolExecutor(jobs)
        self._lock = threading.Lock()
        self._open: dict[str, Ticket] = {}
        self._closed: collections.OrderedDict[str, Ticket] = collections.OrderedDict()

    def load(self) -> int:
        return len(self._open)

    def find(self, name: str) -> Ticket:
        with self._lock:
            if ticket := self._open.get(name) or self._closed.get(name):
                return ticket
        raise Refusal(404, f"there is no task {name!r:.110}")

    def take(self, orders: list[Order]) -> list[Ticket]:
        """All of them or none. A client that asks again for the same task gets the same ticket."""
        if len({order.id for order in orders}) < len(orders):
            raise Refusal(422, "two tasks have the same task_id")
        if len(orders) > self.capacity:
            raise Refusal(413, f"the queue holds {self.capacity} tasks, so {len(orders)} can never fit")
        digests = [hashlib.sha256(repr(order.task).encode()).digest() for order in orders]
        with self._lock:
            known = list(map(self._known, orders, digests))
            if len(self._open) + known.count(None) > self.capacity:
                raise Refusal(429, f"the queue is full, with {len(self._open)} of {self.capacity} tasks")
            return [
                one or self._begin(order, digest) for one, order, digest in zip(known, orders, digests, strict=True)
            ]

    def _known(self, order: Order, digest: bytes) -> Ticket | None:
        if ticket := self._open.get(order.id):
            if ticket.digest != digest:
                raise Refusal(409, f"another task named {order.id!r} has not finished")
            return ticket
        ticket = self._closed.get(order.id)
        stands = ticket and ticket.digest == digest and ticket.answer.done() and ticket.status() == "completed"
        return ticket if stands and not order.refresh else None

    def _begin(self, order: Order, digest: bytes) -> Ticket:
        self._closed.pop(order.id, None)
        self._open[order.id] = Ticket(digest, self._threads.submit(self._answer, order))
        return self._open[order.id]

    def _answer(self, order: Order) -> dict[str, Any]:
        started = time.monotonic()
        try:
            result = self._judge(order)
        except Exception as error:
            words = str(error) if isinstance(error, Lost | Unfit) else f"{type(error).__name__}: {error}"
            result = no_result("failed", "SYSTEM_ERROR", words)
        with self._lock:
            self._closed[order.id] = self._open.pop(order.id)
            while len(self._closed) > _MOST_RESULTS:
                self._closed.popitem(last=False)
        return {"task_id": order.id, **result, "processing_time": round(time.monotonic() - started, 3)}

    def _judge(self, order: Order) -> dict[str, Any]:
        deadline, overdue = 0.0, f"there was no verdict after {order.seconds} s"

        def watch(gate: str) -> None:
            nonlocal deadline
            # An empty name marks its turn on the device. The wait for that is no doing of the kernel's.
            if not gate:
                deadline = time.monotonic() + order.seconds
            # Values are always judged, so that a wrong kernel cannot hide by being slow.
            elif gate != "CMP-01" and time.monotonic() > deadline:
                raise CannotJudge(overdue)

        task, losses = order.task, 0
        while True:
            try:
                if report := self._station.check(task, watch):
                    return (
                        no_result("timeout", "TIMEOUT_ERROR", overdue)
                        if report.reason == overdue
                        else result_of(report)
                    )
                task = dataclasses.replace(task, alone=True)
            except Lost:
                losses += 1
                if losses == _MOST_LOSSES:
                    raise
