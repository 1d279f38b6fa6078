"""Chooses the executor that a command's flags ask for."""

import importlib.util
from collections.abc import Callable

from warpvet._native import UsageError
from warpvet.scheduling.executor import Executor, LocalExecutor


def make_executor(jobs: int | None, ray: str | None, warn: Callable[[str], None]) -> Executor:
    if ray is None:
        return LocalExecutor(jobs)
    if importlib.util.find_spec("ray") is None:
        raise UsageError("--ray needs Ray, which the extra warpvet[ray] installs")
    from warpvet.scheduling.ray_executor import RayExecutor

    return RayExecutor(ray, jobs, warn)
