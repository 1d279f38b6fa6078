"""Runs an audit's checks on a Ray cluster, with one station on each node. Only this process writes the database."""

import concurrent.futures
import dataclasses
import logging
import socket
import time
import urllib.parse
from collections.abc import Callable
from typing import Any

import ray
from ray.exceptions import RayActorError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import warpvet
from warpvet._native import UsageError
from warpvet.audit.crew import Answer
from warpvet.audit.station import HOST_MEMORY_FOR_A_JOB, Station, Task, Unfit

_SURVEY_SECONDS = 2
_PATIENCE_SECONDS = 60
_MOST_DEATHS_IN_A_ROW = 5


class _RemoteStation:
    def start(self, options: dict[str, Any], jobs: int, version: str) -> None:
        if version != warpvet.__version__:
            raise Unfit(f"it has warpvet {warpvet.__version__}, and the audit has {version}")
        self._station = Station(options, jobs)

    def judge(self, task: Task) -> dict[str, Any] | None:
        return self._station.judge(task)


@dataclasses.dataclass
class _Post:
    host: str
    actor: Any
    jobs: int
    started: concurrent.futures.Future[None]
    answers: list[Answer] = dataclasses.field(default_factory=list)

    def room(self) -> int:
        return self.jobs - len(self.answers) if self.started.done() and not self.started.exception() else 0


class RayCrew:
    def __init__(self, address: str, jobs: int | None, warn: Callable[[str], None]) -> None:
        self._jobs, self._warn = jobs, warn
        self._posts: dict[str, _Post] = {}
        self._deaths: dict[str, int] = {}
        self._given_up: dict[str, str] = {}
        self._next_survey = 0.0
        self._patience_ends: float | None = time.monotonic() + _PATIENCE_SECONDS
        try:
            _knock(address)
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise UsageError(f"cannot join a Ray cluster at {address}: {_gist(error)}") from None

    def has_gpu(self) -> bool:
        return bool(ray.cluster_resources().get("GPU"))

    def start(self, options: dict[str, Any]) -> None:
        if options["device"].startswith("cuda:"):
            raise UsageError(f"Ray chooses the GPUs, so give --device cuda and not {options['device']}")
        if options["device"] == "cuda" and not self.has_gpu():
            raise Unfit("the cluster has no GPU for --device cuda")
        self._options = options

    def has_room(self) -> bool:
        for node in list(self._posts):
            self._review(node)
        if time.monotonic() >= self._next_survey or not self._posts:
            self._survey()
        if not self._posts:
            last = [f"; the last: {cause}" for cause in self._given_up.values()][-1:]
            raise Unfit("no node of the cluster can judge" + "".join(last))
        if any(post.started.done() for post in self._posts.values()):
            self._patience_ends = None
        elif self._patience_ends is not None and time.monotonic() > self._patience_ends:
            self._patience_ends = None
            self._warn("still waiting for a node whose cores and GPUs are free; --jobs asks for fewer cores")
        return any(post.room() > 0 for post in self._posts.values())

    def submit(self, task: Task) -> Answer:
        post = max(self._posts.values(), key=lambda post: post.room() / post.jobs)
        post.answers.append(post.actor.judge.remote(task).future())
        return post.answers[-1]

    def close(self) -> None:
        ray.shutdown()

    def _survey(self) -> None:
        """Nodes come and go while an audit runs."""
        self._next_survey = time.monotonic() + _SURVEY_SECONDS
        alive = {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}
        for node in self._posts.keys() - alive.keys():
            self._give_up(node, "it has left the cluster")
        for node in alive.keys() - self._posts.keys() - self._given_up.keys():
            resources = alive[node]["Resources"]
            cores = int(resources.get("CPU", 0))
            gpus = int(resources.get("GPU", 0)) if self._options["device"] == "cuda" else 0
            if cores and (gpus or self._options["device"] != "cuda"):
                jobs = self._jobs or max(1, min(cores, int(resources.get("memory", 0)) // HOST_MEMORY_FOR_A_JOB))
                station: Any = ray.remote(_RemoteStation)
                actor = station.options(
                    num_cpus=min(jobs, cores),
                    num_gpus=gpus,
                    max_concurrency=jobs,
                    scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
                ).remote()
                started = actor.start.remote(self._options, jobs, warpvet.__version__).future()
                self._posts[node] = _Post(alive[node]["NodeManagerAddress"], actor, jobs, started)

    def _review(self, node: str) -> None:
        post = self._posts[node]
        done = [answer for answer in post.answers if answer.done()]
        post.answers = [answer for answer in post.answers if answer not in done]
        if any(answer.exception() is None for answer in done):
            self._deaths[node] = 0
        if post.started.done() and (error := post.started.exception()):
            return self._give_up(node, _gist(error))
        for error in (answer.exception() for answer in done):
            if isinstance(error, Unfit):
                return self._give_up(node, _gist(error))
            if isinstance(error, RayActorError):
                self._deaths[node] = self._deaths.get(node, 0) + 1
                if self._deaths[node] == _MOST_DEATHS_IN_A_ROW:
                    return self._give_up(node, "its worker keeps ending")
                # The next survey starts another.
                self._warn(f"the worker on {post.host} was lost; its checks will be made again")
                ray.kill(self._posts.pop(node).actor)
                return

    def _give_up(self, node: str, cause: str) -> None:
        post = self._posts.pop(node)
        ray.kill(post.actor)
        self._given_up[node] = cause
        self._warn(f"going on without the node at {post.host}: {cause}")


def _knock(address: str) -> None:
    """Ray would try a wrong address for minutes."""
    if address != "auto":
        place = urllib.parse.urlsplit(f"//{address}")
        if place.port is None or not place.hostname:
            raise ValueError("the address must be HOST:PORT or auto")
        socket.create_connection((place.hostname, place.port), timeout=20).close()


def _gist(error: BaseException) -> str:
    cause = error.cause if isinstance(error, ray.exceptions.RayTaskError) else error
    return (str(cause).strip().splitlines() or [type(cause).__name__])[-1]
