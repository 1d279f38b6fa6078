"""Holds the server's tasks, from their arrival until newer results push theirs out."""

import collections
import concurrent.futures
import dataclasses
import hashlib
import threading
import time
from typing import Any

from warpvet.scheduling.scheduler import Scheduler
from warpvet.scheduling.task import CheckLost, MachineUnusable, retry
from warpvet.serve import Refusal
from warpvet.serve.protocol import Request, no_result, result_of

_MOST_RESULTS = 4096


@dataclasses.dataclass
class Job:
    # It tells a task that is sent again from another with the same id.
    digest: bytes
    future: concurrent.futures.Future[dict[str, Any]]

    def status(self) -> str:
        if self.future.done():
            return str(self.future.result()["status"])
        return "processing" if self.future.running() else "pending"


class TaskQueue:
    def __init__(self, scheduler: Scheduler, jobs: int, capacity: int, by_level: bool = False) -> None:
        self._by_level = by_level
        self._scheduler = scheduler
        self.capacity = capacity
        self._threads = concurrent.futures.ThreadPoolExecutor(jobs)
        self._lock = threading.Lock()
        self._unfinished: dict[str, Job] = {}
        self._finished: collections.OrderedDict[str, Job] = collections.OrderedDict()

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
        stands = job and job.digest == digest and job.future.done() and job.status() == "completed"
        return job if stands and not request.force_refresh else None

    def _begin(self, request: Request, digest: bytes) -> Job:
        self._finished.pop(request.id, None)
        self._unfinished[request.id] = Job(digest, self._threads.submit(self._answer, request))
        return self._unfinished[request.id]

    def _answer(self, request: Request) -> dict[str, Any]:
        started = time.monotonic()
        try:
            result = self._judge(request)
        except Exception as error:
            words = str(error) if isinstance(error, CheckLost | MachineUnusable) else f"{type(error).__name__}: {error}"
            result = no_result("failed", "SYSTEM_ERROR", words)
        with self._lock:
            self._finished[request.id] = self._unfinished.pop(request.id)
            while len(self._finished) > _MOST_RESULTS:
                self._finished.popitem(last=False)
        return {"task_id": request.id, **result, "processing_time": round(time.monotonic() - started, 3)}

    def _judge(self, request: Request) -> dict[str, Any]:
        task = request.task
        while True:
            lost = None
            try:
                if report := self._scheduler.run(task):
                    return result_of(report, request, self._by_level)
            except CheckLost as error:
                lost = error
            if (again := retry(task, lost is not None)) is None:
                raise CheckLost(lost)
            task = again
