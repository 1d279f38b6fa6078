"""What runs the tasks of an audit or a server: this machine's threads, or a cluster."""

import concurrent.futures
from typing import Any, Protocol

from warpvet.report import Report
from warpvet.scheduling.capacity import default_jobs, find_gpus
from warpvet.scheduling.scheduler import Scheduler
from warpvet.scheduling.task import Task

# It holds what `Scheduler.run` returned or raised. MachineUnusable means that there is no other machine to try.
Attempt = concurrent.futures.Future[Report | None]


class Executor(Protocol):
    def has_gpu(self) -> bool: ...

    def start(self, options: dict[str, Any], unconfined: bool) -> None: ...

    def warm_up(self) -> None:
        """Returns when a task would be judged without delay. Raises MachineUnusable if no machine can judge."""

    def jobs(self) -> int:
        """How many tasks it can run at once, as things stand."""

    def has_room(self) -> bool:
        """Whether another task may be submitted now. Raises MachineUnusable while no machine can judge."""

    def submit(self, task: Task) -> Attempt: ...

    def close(self) -> None: ...


class LocalExecutor:
    def __init__(self, jobs: int | None) -> None:
        self._jobs = jobs or 0
        self._threads: concurrent.futures.ThreadPoolExecutor | None = None
        self._scheduler: Scheduler | None = None
        self._attempts: list[Attempt] = []

    def has_gpu(self) -> bool:
        return bool(find_gpus())

    def start(self, options: dict[str, Any], unconfined: bool) -> None:
        self._jobs = self._jobs or default_jobs(on_gpu=options.get("device", "").startswith("cuda"))
        self._scheduler = Scheduler(options, self._jobs, unconfined)
        self._threads = concurrent.futures.ThreadPoolExecutor(self._jobs)

    def warm_up(self) -> None:
        assert self._scheduler is not None
        self._scheduler.warm_up()

    def jobs(self) -> int:
        return self._jobs

    def has_room(self) -> bool:
        self._attempts = [attempt for attempt in self._attempts if not attempt.done()]
        return len(self._attempts) < self._jobs

    def submit(self, task: Task) -> Attempt:
        assert self._scheduler is not None and self._threads is not None
        self._attempts.append(self._threads.submit(self._scheduler.run, task))
        return self._attempts[-1]

    def close(self) -> None:
        if self._scheduler is not None:
            self._scheduler.stop()
        if self._threads is not None:
            self._threads.shutdown()
