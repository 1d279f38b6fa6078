"""Holds the server's tasks, from their arrival until newer results push theirs out."""

import collections
import concurrent.futures
import dataclasses
import hashlib
import threading
import time
from typing import Any, NamedTuple

from warpvet.report import Report
from warpvet.scheduling.dispatcher import Dispatcher
from warpvet.scheduling.executor import Executor
from warpvet.scheduling.task import CheckLost, MachineUnusable, Task
from warpvet.serve import Refusal
from warpvet.serve.protocol import Request, no_result, result_of

_MOST_RESULTS = 4096
# How long tasks wait in a cluster that has no node to judge them. An autoscaler needs minutes to bring one.
_PATIENCE_SECONDS = 300


@dataclasses.dataclass
class Job:
    # It tells a task that is sent again from another with the same id.
    digest: bytes
    future: concurrent.futures.Future[dict[str, Any]] = dataclasses.field(default_factory=concurrent.futures.Future)
    # When its first attempt began.
    started: float | None = None

    def status(self) -> str:
        if self.future.done():
            return str(self.future.result()["status"])
        return "pending" if self.started is None else "processing"


class Health(NamedTuple):
    jobs: int
    # Why no task can be judged now, if none can.
    trouble: str | None


class TaskQueue:
    def __init__(self, executor: Executor, capacity: int, by_level: bool = False) -> None:
        """`executor` has been started. From now on only the queue's own thread uses it."""
        self._by_level = by_level
        self._executor = executor
        self.capacity = capacity
        self.health = Health(executor.jobs(), None)
        self._healthy_at = time.monotonic()
        self._lock = threading.Lock()
        self._unfinished: dict[str, Job] = {}
        self._finished: collections.OrderedDict[str, Job] = collections.OrderedDict()
        # A client is waiting for each task, so another attempt does not go to the back of the queue.
        self._dispatcher = Dispatcher(executor, self._start, retries_first=True)
        self._is_open = True
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._is_open = False
        self._thread.join()
        self._executor.close()

    def load(self) -> int:
        return len(self._unfinished)

    def find(self, name: str) -> Job:
        with self._lock:
            if job := self._unfinished.get(name) or self._finished.get(name):
                return job
        raise Refusal(404, f"there is no task {name!r:.110}")

    def submit(self, requests: list[Request]) -> list[Job]:
        """Takes all of them or none. A client that asks again for the same task gets the same job."""
        if len({request.id for request in requests}) < len(requests):
            raise Refusal(422, "two tasks have the same task_id")
        if len(requests) > self.capacity:
            raise Refusal(413, f"the queue holds {self.capacity} tasks, so {len(requests)} can never fit")
        digests = [hashlib.sha256(repr((request.task, request.full_report)).encode()).digest() for request in requests]
        with self._lock:
            known = list(map(self._known, requests, digests))
            if len(self._unfinished) + known.count(None) > self.capacity:
                raise Refusal(429, f"the queue is full, with {len(self._unfinished)} of {self.capacity} tasks")
            return [
                one or self._begin(request, digest)
                for one, request, digest in zip(known, requests, digests, strict=True)
            ]

    def _known(self, request: Request, digest: bytes) -> Job | None:
        if job := self._unfinished.get(request.id):
            if job.digest != digest:
                raise Refusal(409, f"another task named {request.id!r} has not finished")
            return job
        job = self._finished.get(request.id)
        stands = job and job.digest == digest and job.status() == "completed"
        return job if stands and not request.force_refresh else None

    def _begin(self, request: Request, digest: bytes) -> Job:
        self._finished.pop(request.id, None)
        job = self._unfinished[request.id] = Job(digest)
        self._dispatcher.add(request)
        return job

    def _work(self) -> None:
        while self._is_open:
            self._dispatch()
            for request, outcome in self._dispatcher.collect():
                self._finish(request, outcome)

    def _dispatch(self) -> None:
        try:
            self._dispatcher.submit()
            jobs = self._executor.jobs()
            self.health = Health(jobs, None if jobs else "no node of the cluster is ready")
        except Exception as error:
            # Were this thread to end, every client would wait for ever.
            self.health = Health(0, _describe(error))
        if self.health.trouble is None:
            self._healthy_at = time.monotonic()
        elif time.monotonic() - self._healthy_at >= _PATIENCE_SECONDS:
            for request in self._dispatcher.withdraw():
                self._finish(request, MachineUnusable(self.health.trouble))

    def _start(self, request: Request) -> Task:
        with self._lock:
            self._unfinished[request.id].started = time.monotonic()
        return request.task

    def _finish(self, request: Request, outcome: Report | BaseException) -> None:
        try:
            result = (
                _failure(outcome) if isinstance(outcome, BaseException) else result_of(outcome, request, self._by_level)
            )
        except Exception as error:
            result = _failure(error)
        with self._lock:
            job = self._finished[request.id] = self._unfinished.pop(request.id)
            while len(self._finished) > _MOST_RESULTS:
                self._finished.popitem(last=False)
            seconds = 0.0 if job.started is None else round(time.monotonic() - job.started, 3)
            job.future.set_result({"task_id": request.id, **result, "processing_time": seconds})


def _failure(error: BaseException) -> dict[str, Any]:
    return no_result("failed", "SYSTEM_ERROR", _describe(error))


def _describe(error: BaseException) -> str:
    return str(error) if isinstance(error, CheckLost | MachineUnusable) else f"{type(error).__name__}: {error}"
