"""Starts the server."""

import asyncio
import contextlib
import importlib.util
import os
import signal
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from warpvet._native import UsageError
from warpvet.options import Options
from warpvet.report.warning import warn
from warpvet.scheduling.choosing import make_executor
from warpvet.scheduling.scheduler import with_device
from warpvet.scheduling.task import MachineUnusable
from warpvet.serve.access import take_token
from warpvet.serve.task_queue import TaskQueue


def serve(
    given: dict[str, Any],
    host: str,
    port: int,
    jobs: int | None,
    ray: str | None,
    capacity: int,
    unconfined: bool,
    by_level: bool,
    say: Callable[[str], None],
) -> NoReturn:
    """`given` holds the options of a check that the user named. They apply to every task."""
    token = take_token(host)
    time_limit = Options.of(given).time_limit
    if not 0 <= port < 2**16:
        raise UsageError(f"the port must be from 0 to 65535, not {port}")
    if importlib.util.find_spec("aiohttp") is None:
        raise UsageError("the server needs aiohttp, which the extra warpvet[serve] installs")
    for number in (signal.SIGINT, signal.SIGTERM):
        # Threads cannot be interrupted in a check. Nothing needs tidying: workers end with this process.
        signal.signal(number, lambda number, frame: os._exit(128 + number))
    stdout = sys.stdout
    # Ray prints its own news, and stdout is for the address alone.
    with contextlib.redirect_stdout(sys.stderr):
        executor = make_executor(jobs, ray, warn)
        options = with_device(given, executor.has_gpu())
        try:
            executor.start(options, unconfined)
            executor.warm_up()
        except MachineUnusable as error:
            raise RuntimeError(error) from None
        place = f"{executor.jobs()} at a time" if ray is None else f"on the Ray cluster at {ray}"

        def announce(url: str) -> None:
            with contextlib.redirect_stdout(stdout):
                say(f"listening on {url} ({options['device']}, {place})")

        with contextlib.closing(TaskQueue(executor, capacity, by_level)) as queue:
            asyncio.run(_listen(queue, host, port, token, time_limit, announce))


async def _listen(
    queue: TaskQueue, host: str, port: int, token: str | None, time_limit: float, announce: Callable[[str], None]
) -> NoReturn:
    from aiohttp import web

    from warpvet.serve.routes import make_application

    runner = web.AppRunner(make_application(queue, token, time_limit), access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, backlog=1024).start()
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}") from None
    address, port = runner.addresses[0][:2]
    announce(f"http://{f'[{address}]' if ':' in address else address}:{port}")
    while True:
        await asyncio.Event().wait()
