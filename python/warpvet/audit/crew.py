"""Whatever runs an audit's checks: this machine's threads, or a cluster."""

import concurrent.futures
from typing import Any, Protocol

from warpvet.audit.station import Station, Task, Unfit, find_gpus, usual_jobs

Answer = concurrent.futures.Future[dict[str, Any] | None]


class Crew(Protocol):
    def has_gpu(self) -> bool: ...

    def start(self, options: dict[str, Any]) -> None: ...

    def has_room(self) -> bool:
        """Whether another task may be submitted now. Raises Unfit when none ever can be."""

    def submit(self, task: Task) -> Answer: ...

    def close(self) -> None: ...


class LocalCrew:
    def __init__(self, jobs: int | None) -> None:
        self._jobs = jobs or usual_jobs()
        self._threads = concurrent.futures.ThreadPoolExecutor(self._jobs)
        self._station: Station | None = None
        self._answers: list[Answer] = []

    def has_gpu(self) -> bool:
        return bool(find_gpus())

    def start(self, options: dict[str, Any]) -> None:
        self._station = Station(options, self._jobs)

    def has_room(self) -> bool:
        for answer in [answer for answer in self._answers if answer.done()]:
            if isinstance(error := answer.exception(), Unfit):
                raise error
            self._answers.remove(answer)
        return len(self._answers) < self._jobs

    def submit(self, task: Task) -> Answer:
        assert self._station is not None
        self._answers.append(self._threads.submit(self._station.judge, task))
        return self._answers[-1]

    def close(self) -> None:
        if self._station is not None:
            self._station.stop()
        self._threads.shutdown()
