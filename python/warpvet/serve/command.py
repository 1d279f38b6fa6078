"""The arguments of `warpvet serve`, and its start."""

import argparse
import asyncio
import importlib.util
import os
import signal
from collections.abc import Callable
from typing import Any, NoReturn

from warpvet._native import UsageError
from warpvet.audit.commands import count
from warpvet.audit.settings import settle_options
from warpvet.audit.station import Station, Task, Unfit, find_gpus, usual_jobs
from warpvet.options import Options
from warpvet.serve.access import TOKEN_VARIABLE, take_token
from warpvet.serve.desk import Desk

_FIRST_PROBLEM = """import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return x + x
def get_inputs():
    return [torch.rand(4)]
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help=f"any but loopback needs {TOKEN_VARIABLE} to be set")
    parser.add_argument("--port", type=int, default=10907, help="0 takes a free one (default 10907)")
    parser.add_argument("--jobs", type=count, metavar="N", help="checks at a time (default: the machine's cores)")
    parser.add_argument("--queue", type=count, default=256, metavar="N", help="unfinished tasks held (default 256)")


def serve(arguments: argparse.Namespace, given: dict[str, Any], say: Callable[[str], None]) -> NoReturn:
    token = take_token(arguments.host)
    Options.of(given)
    if not 0 <= arguments.port < 2**16:
        raise UsageError(f"the port must be from 0 to 65535, not {arguments.port}")
    if importlib.util.find_spec("aiohttp") is None:
        raise UsageError("the server needs aiohttp, which the extra warpvet[serve] installs")
    for number in (signal.SIGINT, signal.SIGTERM):
        # Threads cannot be interrupted in a check. Nothing needs tidying: workers end with this process.
        signal.signal(number, lambda number, frame: os._exit(128 + number))
    jobs = arguments.jobs or usual_jobs()
    options = settle_options(given, {}, bool(find_gpus()))
    try:
        station = Station(options, jobs)
        # The first request then waits for no import, and a machine that cannot judge takes none.
        station.check(Task(_FIRST_PROBLEM, _FIRST_PROBLEM, options={"gates": "RES-01"}))
    except Unfit as error:
        raise RuntimeError(error) from None

    def announce(url: str) -> None:
        say(f"listening on {url} ({options['device']}, {jobs} at a time)")

    asyncio.run(_listen(Desk(station, jobs, arguments.queue), arguments.host, arguments.port, token, announce))


async def _listen(desk: Desk, host: str, port: int, token: str | None, announce: Callable[[str], None]) -> NoReturn:
    from aiohttp import web

    from warpvet.serve.routes import make_application

    runner = web.AppRunner(make_application(desk, token), access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, backlog=1024).start()
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}") from None
    address, port = runner.addresses[0][:2]
    announce(f"http://{f'[{address}]' if ':' in address else address}:{port}")
    while True:
        await asyncio.Event().wait()
