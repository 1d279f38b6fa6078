"""Starts the server."""

import asyncio
import importlib.util
import os
import signal
from collections.abc import Callable
from typing import Any, NoReturn

from warpvet._native import UsageError
from warpvet.contract import WORDS
from warpvet.options import Options
from warpvet.scheduling.capacity import default_jobs, find_gpus
from warpvet.scheduling.scheduler import Scheduler, with_device
from warpvet.scheduling.task import MachineUnusable, Task
from warpvet.serve.access import take_token
from warpvet.serve.task_queue import TaskQueue

_FIRST_PROBLEM = """import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return x + x
def get_inputs():
    return [torch.rand(4)]
"""
# The user's contract was not written for this problem.
_FIRST_OPTIONS = dict.fromkeys(WORDS) | {"project": {}, "gates": "RES-01"}


def serve(
    given: dict[str, Any],
    host: str,
    port: int,
    jobs: int | None,
    capacity: int,
    unconfined: bool,
    by_level: bool,
    say: Callable[[str], None],
) -> NoReturn:
    """`given` holds the options of a check that the user named. They apply to every task."""
    token = take_token(host)
    Options.of(given)
    if not 0 <= port < 2**16:
        raise UsageError(f"the port must be from 0 to 65535, not {port}")
    if importlib.util.find_spec("aiohttp") is None:
        raise UsageError("the server needs aiohttp, which the extra warpvet[serve] installs")
    for number in (signal.SIGINT, signal.SIGTERM):
        # Threads cannot be interrupted in a check. Nothing needs tidying: workers end with this process.
        signal.signal(number, lambda number, frame: os._exit(128 + number))
    jobs = jobs or default_jobs()
    options = with_device(given, bool(find_gpus()))
    try:
        scheduler = Scheduler(options, jobs, unconfined)
        # The first request then waits for no import, and a machine that cannot judge takes none.
        scheduler.run(Task(_FIRST_PROBLEM, _FIRST_PROBLEM, options=_FIRST_OPTIONS))
    except MachineUnusable as error:
        raise RuntimeError(error) from None

    def announce(url: str) -> None:
        say(f"listening on {url} ({options['device']}, {jobs} at a time)")

    asyncio.run(_listen(TaskQueue(scheduler, jobs, capacity, by_level), host, port, token, announce))


async def _listen(
    queue: TaskQueue, host: str, port: int, token: str | None, announce: Callable[[str], None]
) -> NoReturn:
    from aiohttp import web

    from warpvet.serve.routes import make_application

    runner = web.AppRunner(make_application(queue, token), access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, backlog=1024).start()
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}") from None
    address, port = runner.addresses[0][:2]
    announce(f"http://{f'[{address}]' if ':' in address else address}:{port}")
    while True:
        await asyncio.Event().wait()
