"""Servers on loopback for the tests: a real one, and one whose checks end when the test says so."""

import asyncio
import contextlib
import http.client
import json
import math
import os
import re
import subprocess
import sys
import threading

import pytest
from support import TRIPLE, model

from warpvet import Report
from warpvet.scheduling import dispatcher, executor
from warpvet.serve import task_queue

TOKEN = "a token of some length"
RIGHT = model("x * 3")


def task(name, kernel=RIGHT, **fields):
    return {"task_id": name, "reference_code": TRIPLE, "kernel_code": kernel, "num_perf_trials": 5} | fields


def ask(port, path, body=None, **headers):
    data = body if body is None or isinstance(body, bytes) else json.dumps(body)
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=300)) as connection:
        connection.request(
            "POST" if body is not None else "GET", path, data, {"Content-Type": "application/json"} | headers
        )
        response = connection.getresponse()
        return response.status, json.loads(response.read())


@contextlib.contextmanager
def serving(*options):
    line = [sys.executable, "-m", "warpvet", "serve", "--port", "0", "--jobs", "2", *options]
    environment = os.environ | {"WARPVET_TOKEN": TOKEN}
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            port = int(re.match(r"listening on http://127\.0\.0\.1:(\d+)", process.stdout.readline())[1])
            yield lambda *request: ask(port, *request, Authorization=f"Bearer {TOKEN}")
        finally:
            process.terminate()
    assert process.returncode == 143


def passing(kernel):
    scope = {"device": "cpu", "device_name": "CPU"}
    return Report(
        "pass", None, kernel, scope, 0, "default", "pass", {"USE-01": {"status": "pass", "probes": 1}}, [], [], 1.0
    )


class HeldScheduler:
    def __init__(self):
        self.go = threading.Event()
        self.tasks = []
        self.script = []

    def run(self, task):
        self.tasks.append(task)
        assert self.go.wait(120)
        return self.script.pop(0)() if self.script else passing(task.kernel)

    def stop(self):
        self.go.set()


@pytest.fixture
def listen(monkeypatch):
    """Starts a server on an executor, in this process, and returns a function that asks it."""
    monkeypatch.setattr(dispatcher, "_POLL_SECONDS", 0.01)
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()

    def start(executor, capacity=64, token=None, time_limit=math.inf):
        from aiohttp import web

        from warpvet.serve.routes import make_application

        tasks = stack.enter_context(contextlib.closing(task_queue.TaskQueue(executor, capacity)))
        runner = web.AppRunner(make_application(tasks, token, time_limit), shutdown_timeout=1)
        asyncio.run_coroutine_threadsafe(runner.setup(), loop).result()
        asyncio.run_coroutine_threadsafe(web.TCPSite(runner, "127.0.0.1", 0).start(), loop).result()
        stack.callback(lambda: asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result())
        return lambda *request, **headers: ask(runner.addresses[0][1], *request, **headers)

    with contextlib.ExitStack() as stack:
        stack.callback(loop.call_soon_threadsafe, loop.stop)
        yield start


@pytest.fixture
def held(listen, monkeypatch):
    """Starts a server with two jobs on this machine, and returns its scheduler and a function that asks it."""
    scheduler, local = HeldScheduler(), executor.LocalExecutor(2)
    monkeypatch.setattr(executor, "Scheduler", lambda *settings: scheduler)
    local.start({}, unconfined=False)
    yield lambda **settings: (scheduler, listen(local, **settings))
    scheduler.go.set()
