"""Runs tasks on a Ray cluster, with one scheduler on each node."""

import concurrent.futures
import dataclasses
import functools
import logging
import signal
import socket
import time
import urllib.parse
from collections.abc import Callable
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import warpvet
from warpvet._native import UsageError
from warpvet.report import Report
from warpvet.scheduling.capacity import jobs_for
from warpvet.scheduling.executor import Attempt
from warpvet.scheduling.scheduler import Scheduler
from warpvet.scheduling.task import CheckLost, MachineUnusable, Task, TimeLimit

_REFRESH_SECONDS = 2
_PATIENCE_SECONDS = 60
# The wait before each new worker on a node, while none lives to finish a task. A shortage needs time to pass.
_RESTART_SECONDS = (1, 2, 4, 8, 15, 30, 60, 60)
# A node that cannot judge may be mended, as when its disk is cleared, and a server runs for days.
_GIVEN_UP_SECONDS = 300

# A task reaches a node as a copy, so what is left of its time comes back with the report.
_Reply = tuple[Report | None, TimeLimit | None]


class _RemoteScheduler:
    def start(self, options: dict[str, Any], jobs: int, unconfined: bool, version: str) -> None:
        if version != warpvet.__version__:
            raise MachineUnusable(f"it has warpvet {warpvet.__version__}, and this machine has {version}")
        self._scheduler = Scheduler(options, jobs, unconfined)
        self._scheduler.warm_up()

    def run(self, task: Task) -> _Reply:
        return self._scheduler.run(task), task.time_limit


@dataclasses.dataclass
class _Worker:
    """The actor on one node."""

    host: str
    actor: Any
    jobs: int
    started: concurrent.futures.Future[None]
    attempts: list[concurrent.futures.Future[_Reply]] = dataclasses.field(default_factory=list)

    def is_ready(self) -> bool:
        return self.started.done() and not self.started.exception()

    def room(self) -> int:
        return self.jobs - len(self.attempts) if self.is_ready() else 0


class RayExecutor:
    def __init__(self, address: str, jobs: int | None, warn: Callable[[str], None]) -> None:
        self._jobs, self._warn = jobs, warn
        self._workers: dict[str, _Worker] = {}
        self._deaths: dict[str, int] = {}
        self._restart_times: dict[str, float] = {}
        # The cause for each node, and when it will be tried again.
        self._given_up: dict[str, tuple[str, float]] = {}
        self._next_refresh = 0.0
        self._patience_ends: float | None = time.monotonic() + _PATIENCE_SECONDS
        # Ray puts its own in its place.
        on_termination = signal.getsignal(signal.SIGTERM)
        try:
            _require_listener(address)
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, ValueError, RuntimeError, RayError) as error:
            raise UsageError(f"cannot join a Ray cluster at {address}: {_last_line(error)}") from None
        signal.signal(signal.SIGTERM, on_termination)

    def has_gpu(self) -> bool:
        return bool(ray.cluster_resources().get("GPU"))

    def start(self, options: dict[str, Any], unconfined: bool) -> None:
        if options["device"].startswith("cuda:"):
            raise UsageError(f"Ray chooses the GPUs, so give --device cuda and not {options['device']}")
        if options["device"] == "cuda" and not self.has_gpu():
            raise MachineUnusable("the cluster has no GPU for --device cuda")
        self._options, self._unconfined = options, unconfined

    def warm_up(self) -> None:
        """Each node warms up before it is given a task, so this waits only for the first."""
        while not self.has_room():
            time.sleep(0.1)

    def jobs(self) -> int:
        return sum(worker.jobs for worker in self._workers.values() if worker.is_ready())

    def has_room(self) -> bool:
        for node in list(self._workers):
            self._check_worker(node)
        if time.monotonic() >= self._next_refresh or not self._workers:
            self._refresh_nodes()
        if not self._workers and not self._restart_times:
            last = [f"; the last: {cause}" for cause, _ in self._given_up.values()][-1:]
            raise MachineUnusable("no node of the cluster can judge" + "".join(last))
        if any(worker.started.done() for worker in self._workers.values()):
            self._patience_ends = None
        elif self._patience_ends is not None and time.monotonic() > self._patience_ends:
            self._patience_ends = None
            self._warn("still waiting for a node whose cores and GPUs are free; --jobs asks for fewer cores")
        return any(worker.room() > 0 for worker in self._workers.values())

    def submit(self, task: Task) -> Attempt:
        worker = max(self._workers.values(), key=lambda worker: worker.room() / worker.jobs)
        worker.attempts.append(worker.actor.run.remote(task).future())
        attempt = Attempt()
        worker.attempts[-1].add_done_callback(functools.partial(_pass_on, task, attempt))
        return attempt

    def close(self) -> None:
        ray.shutdown()

    def _refresh_nodes(self) -> None:
        """Nodes come and go while tasks run."""
        self._next_refresh = time.monotonic() + _REFRESH_SECONDS
        alive = {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}
        for node in self._workers.keys() - alive.keys():
            self._give_up(node, "it has left the cluster")
        now = time.monotonic()
        self._restart_times = {node: at for node, at in self._restart_times.items() if node in alive and at > now}
        self._given_up = {node: why for node, why in self._given_up.items() if why[1] > now}
        for node in alive.keys() - self._workers.keys() - self._given_up.keys() - self._restart_times.keys():
            resources = alive[node]["Resources"]
            cores = int(resources.get("CPU", 0))
            gpus = int(resources.get("GPU", 0)) if self._options["device"] == "cuda" else 0
            if cores and (gpus or self._options["device"] != "cuda"):
                jobs = self._jobs or jobs_for(cores, int(resources.get("memory", 0)), on_gpu=gpus > 0)
                remote: Any = ray.remote(_RemoteScheduler)
                actor = remote.options(
                    num_cpus=min(jobs, cores),
                    num_gpus=gpus,
                    max_concurrency=jobs,
                    scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
                ).remote()
                started = actor.start.remote(self._options, jobs, self._unconfined, warpvet.__version__).future()
                self._workers[node] = _Worker(alive[node]["NodeManagerAddress"], actor, jobs, started)

    def _check_worker(self, node: str) -> None:
        worker = self._workers[node]
        done = [attempt for attempt in worker.attempts if attempt.done()]
        worker.attempts = [attempt for attempt in worker.attempts if attempt not in done]
        if any(attempt.exception() is None for attempt in done):
            self._deaths[node] = 0
        start_error = worker.started.exception() if worker.started.done() else None
        for error in filter(None, [start_error, *(attempt.exception() for attempt in done)]):
            # A RayTaskError is our own code's exception. With any other of Ray's errors the actor is gone, as when the
            # memory monitor has killed it.
            if isinstance(error, RayError) and not isinstance(error, RayTaskError):
                return self._restart_later(node)
            if error is start_error or isinstance(error, MachineUnusable):
                return self._give_up(node, _last_line(error))

    def _restart_later(self, node: str) -> None:
        # Other nodes may have gone with this one, and its tasks must not be sent there.
        self._next_refresh = 0.0
        deaths = self._deaths.get(node, 0)
        if deaths == len(_RESTART_SECONDS):
            return self._give_up(node, "its worker keeps ending")
        self._deaths[node] = deaths + 1
        self._restart_times[node] = time.monotonic() + _RESTART_SECONDS[deaths]
        worker = self._workers.pop(node)
        ray.kill(worker.actor)
        self._warn(f"the worker on {worker.host} was lost; its checks will be made again")

    def _give_up(self, node: str, cause: str) -> None:
        worker = self._workers.pop(node)
        ray.kill(worker.actor)
        self._given_up[node] = cause, time.monotonic() + _GIVEN_UP_SECONDS
        self._warn(f"going on without the node at {worker.host}: {cause}")


def _pass_on(task: Task, attempt: Attempt, remote: concurrent.futures.Future[_Reply]) -> None:
    if error := remote.exception():
        # Whatever has become of this node, another may judge the task.
        return attempt.set_exception(CheckLost(_last_line(error)))
    report, limit = remote.result()
    if task.time_limit and limit:
        task.time_limit.left = limit.left
    attempt.set_result(report)


def _require_listener(address: str) -> None:
    """Ray would try a wrong address for minutes."""
    if address != "auto":
        place = urllib.parse.urlsplit(f"//{address}")
        if place.port is None or not place.hostname:
            raise ValueError("the address must be HOST:PORT or auto")
        socket.create_connection((place.hostname, place.port), timeout=20).close()


def _last_line(error: BaseException) -> str:
    cause = error.cause if isinstance(error, RayTaskError) else error
    return (str(cause).strip().splitlines() or [type(cause).__name__])[-1]
