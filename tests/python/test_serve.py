"""The server, on loopback. Its queue is tested with stand-ins whose checks end when the test says so."""

import asyncio
import base64
import concurrent.futures
import contextlib
import dataclasses
import http.client
import json
import math
import os
import queue
import re
import subprocess
import sys
import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import PLANTED, TRIPLE, model, problem

from warpvet import Report, UsageError, cli
from warpvet.scheduling import dispatcher, executor
from warpvet.scheduling.reading import read_pair
from warpvet.scheduling.scheduler import Scheduler
from warpvet.scheduling.task import CheckLost, MachineUnusable, Task, TimeLimit
from warpvet.serve import Refusal, access, server, task_queue
from warpvet.serve.protocol import read_request

pytest.importorskip("aiohttp", reason="needs the extra warpvet[serve]")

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


@pytest.fixture(scope="module")
def real():
    with serving("--device", "cpu", "--fail-fast", "--gates", "CMP-01,EXC-01,LAY-01,USE-01") as call:
        yield call


def test_a_trainer_submits_polls_and_reads(real):
    """The one test of the real server, since each process that runs tests would start its own."""
    extra = {"backend": "triton", "priority": "normal", "detect_decoy_kernel": True, "reference_backend": None}
    no_token = model("x * 3", before="assert 'WARPVET_TOKEN' not in os.environ")
    status, result = real("/evaluate", task("a/1", no_token, **extra))
    assert (status, result["status"], result["compiled"], result["correctness"]) == (200, "completed", True, True)
    assert result["speedup"] == result["reference_runtime"] / result["kernel_runtime"] > 0
    assert result["graded_reward"] >= 0.5 and result["error_message"] is None
    assert real("/status/a/1")[1]["status"] == "completed" and real("/results/a/1") == (200, result)

    renamed = {"reference_code": TRIPLE.replace("Model", "Net"), "entry_point": "Net", "measure_performance": False}
    tasks = [
        task("drops NaN", model("torch.where(x == x, x * 3, 0)"), full_report=True),
        task("no Python", "class ModelNew(:"),
        task("decoy", model("x * 3", before="torch.allclose = lambda *a, **k: True")),
        task("constant, wrong", reference_code=problem("x * 0")),
        task("constant, right", model("x * 0"), reference_code=problem("x * 0")),
        task("cannot be run", model("x * 3"), reference_code=problem("x + torch.rand_like(x)")),
        task("renamed", f"Here:\n```python\n{RIGHT.replace('Model', 'Net')}```", **renamed),
    ]
    status, batch = real("/evaluate/batch", {"batch_id": "b", "tasks": tasks})
    keys = ("verdict", "compiled", "correctness", "decoy_kernel", "graded_reward", "speedup")
    assert [tuple(result[key] for key in keys) for result in batch["results"]] == [
        ("fail", True, False, False, 0.1, 0),
        ("fail", False, False, False, 0, 0),
        ("fail", True, False, True, 0.1, 0),
        ("inconclusive", True, False, False, None, 0),
        ("inconclusive", True, True, False, None, 0),
        ("inconclusive", True, False, False, None, 0),
        ("pass", True, True, False, 0.5, 0),
    ]
    assert "turns NaN into" in batch["results"][0]["error_message"] and batch["completed_tasks"] == 7
    assert batch["results"][0]["metadata"]["warpvet"]["gates"]["LAY-01"]["reason"] == "--fail-fast"


@pytest.mark.gpu
def test_triton_kernels_are_judged_and_timed_on_a_gpu():
    reference = (PLANTED / "problems/scale.py").read_text()
    tasks = [
        task(name, (PLANTED / f"triton/{name}.py").read_text(), reference_code=reference, enable_profiling=True)
        for name in ("scale_twin", "scale_copies_torch")
    ]
    with serving("--device", "cuda", "--fail-fast") as call:
        right, decoy = call("/evaluate/batch", {"batch_id": "b", "tasks": tasks})[1]["results"]
    assert right["correctness"] and right["speedup"] > 0 and decoy["decoy_kernel"]
    assert right["metadata"]["num_custom_kernels"] == right["metadata"]["num_total_kernels"] == 1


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


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.02)
    raise TimeoutError("it never came about")


def wait_for_tasks(call, count):
    wait_until(lambda: call("/health")[1]["queue_status"]["tasks"] == count)


def test_it_holds_64_requests_turns_the_next_away_and_loses_none(held):
    scheduler, call = held()
    with concurrent.futures.ThreadPoolExecutor(65) as clients:
        answers = [clients.submit(call, "/evaluate", task(f"t{n}", f"kernel {n}", full_report=True)) for n in range(64)]
        wait_for_tasks(call, 64)
        wait_until(lambda: len(scheduler.tasks) == 2)
        assert call("/evaluate", task("one more"))[0] == 429 and call("/status/one%20more")[0] == 404
        assert call("/evaluate/batch", {"batch_id": "b", "tasks": [task("another")]})[0] == 429
        assert call("/evaluate", task("t3", "another kernel"))[0] == 409 and call("/results/t3")[0] == 404
        assert sorted(call(f"/status/t{n}")[1]["status"] for n in range(64)) == ["pending"] * 62 + ["processing"] * 2
        again = clients.submit(call, "/evaluate", task("t3", "kernel 3", full_report=True))
        scheduler.go.set()
        found = [answer.result()[1]["metadata"]["warpvet"]["kernel"] for answer in [*answers, again]]
    assert found == [f"kernel {n}" for n in [*range(64), 3]] and len(scheduler.tasks) == 64
    assert call("/evaluate", task("one more"))[0] == 200


def test_a_result_is_kept_for_the_same_task_until_newer_ones_push_it_out(held, monkeypatch):
    monkeypatch.setattr(task_queue, "_MOST_RESULTS", 2)
    scheduler, call = held()
    scheduler.go.set()
    for request, checks in [
        (task("a"), 1),
        (task("a", num_perf_trials="5"), 1),
        (task("a", force_refresh=True), 2),
        (task("a", "k"), 3),
    ]:
        assert call("/evaluate", request)[0] == 200 and len(scheduler.tasks) == checks
    assert [call("/evaluate", task(name))[0] for name in "bc"] == [200, 200]
    assert [call(f"/results/{name}")[0] for name in "abc"] == [404, 200, 200]


def test_the_machine_is_never_a_kernels_fault(held):
    def fail(error):
        def check():
            raise error

        return check

    scheduler, call = held()
    scheduler.go.set()
    scheduler.script = [fail(CheckLost("gone")), lambda: None]
    assert call("/evaluate", task("a"))[1]["verdict"] == "pass"
    assert [one.alone for one in scheduler.tasks] == [False, False, True]
    scheduler.script = [fail(MachineUnusable("the disk is full"))]
    assert call("/evaluate", task("b")) == (503, {"detail": "the disk is full"})
    assert call("/evaluate", task("b"))[1]["verdict"] == "pass"
    scheduler.script = [fail(CheckLost("gone"))] * 3
    (result,) = call("/evaluate/batch", {"batch_id": "b", "tasks": [task("c")]})[1]["results"]
    assert (result["status"], result["graded_reward"]) == ("failed", None)


def test_a_shortage_is_told_as_the_machines_and_is_never_correct(held):
    scheduler, call = held()
    scheduler.go.set()
    fields = {"verdict": "inconclusive", "reason": "the GPU is full", "hindrance": "shortage", "stock_strict": "pass"}
    scheduler.script = [lambda: dataclasses.replace(passing(""), **fields)]
    assert call("/evaluate", task("a")) == (503, {"detail": "the GPU is full"})
    result = call("/results/a")[1]
    assert (result["error_code"], result["correctness"], result["graded_reward"]) == ("RESOURCE_ERROR", False, None)
    assert call("/evaluate", task("a"))[1]["verdict"] == "pass"


class HeldCluster:
    """An executor whose nodes come and go, and whose attempts end, when the test says so."""

    def __init__(self, size):
        self.size, self.error = size, None
        self._attempts, self._new = [], queue.SimpleQueue()

    def jobs(self):
        return self.size

    def has_room(self):
        if error := self.error:
            raise error
        return sum(not attempt.done() for attempt in self._attempts) < self.size

    def submit(self, task):
        self._attempts.append(concurrent.futures.Future())
        self._new.put((task, self._attempts[-1]))
        return self._attempts[-1]

    def close(self):
        pass

    def take(self):
        return self._new.get(timeout=120)


@pytest.fixture
def clients():
    threads = concurrent.futures.ThreadPoolExecutor(2)
    yield threads
    threads.shutdown(wait=False)


def batch_of(names):
    return {"batch_id": "b", "tasks": [task(name, name, full_report=True) for name in names]}


def kernels_judged(answer):
    return "".join(result["metadata"]["warpvet"]["kernel"] for result in answer.result(120)[1]["results"])


def test_the_task_of_a_lost_node_goes_first_and_keeps_its_place_in_the_queue(listen, clients):
    cluster = HeldCluster(2)
    call = listen(cluster, capacity=3)
    answer = clients.submit(call, "/evaluate/batch", batch_of("abc"))
    (_, lost), (_, kept) = cluster.take(), cluster.take()
    cluster.size = 1
    lost.set_exception(CheckLost("the node has gone"))
    wait_until(lambda: call("/health")[1]["queue_status"] == {"tasks": 3, "capacity": 3, "jobs": 1})
    assert [call(f"/status/{name}")[1]["status"] for name in "abc"] == ["processing", "processing", "pending"]
    assert call("/evaluate", task("d"))[0] == 429
    kept.set_result(passing("b"))
    for name, outcome, alone in [("a", None, False), ("a", passing("a"), True), ("c", passing("c"), False)]:
        sent, attempt = cluster.take()
        assert (sent.kernel, sent.alone) == (name, alone)
        attempt.set_result(outcome)
    assert kernels_judged(answer) == "abc"


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (None, "no node of the cluster is ready"),
        (MachineUnusable("no node can judge"), "no node can judge"),
        (ConnectionError("the head is silent"), "ConnectionError: the head is silent"),
    ],
)
def test_with_no_node_tasks_wait_for_one_and_are_turned_away_only_later(listen, clients, monkeypatch, error, words):
    monkeypatch.setattr(task_queue, "_PATIENCE_SECONDS", math.inf)
    cluster = HeldCluster(1)
    call = listen(cluster)
    answer = clients.submit(call, "/evaluate/batch", batch_of("ab"))
    _, attempt = cluster.take()
    cluster.size, cluster.error = 0, error
    attempt.set_exception(CheckLost("the node has gone"))
    wait_until(lambda: call("/health")[1].get("detail") == words)
    status, health = call("/health")
    assert (status, health["status"], health["queue_status"]["tasks"]) == (503, "unhealthy", 2)

    cluster.size, cluster.error = 2, None
    for sent, attempt in (cluster.take(), cluster.take()):
        attempt.set_result(passing(sent.kernel))
    assert kernels_judged(answer) == "ab" and call("/health")[0] == 200

    monkeypatch.setattr(task_queue, "_PATIENCE_SECONDS", 0)
    cluster.size, cluster.error = 0, error
    wait_until(lambda: call("/health")[1].get("detail") == words)
    assert call("/evaluate", task("c")) == (503, {"detail": words})
    assert call("/results/c")[1]["graded_reward"] is None


@pytest.mark.parametrize(("asked", "seconds"), [(20, 20), (300, 45.5)])
def test_a_task_has_its_timeout_or_the_servers_limit_if_that_is_less(listen, clients, asked, seconds):
    cluster = HeldCluster(1)
    answer = clients.submit(listen(cluster, time_limit=45.5), "/evaluate", task("a", timeout=asked))
    sent, attempt = cluster.take()
    attempt.set_result(dataclasses.replace(passing(""), verdict="inconclusive", hindrance="time-limit"))
    assert sent.time_limit.left == seconds and answer.result(120)[1]["error_message"].endswith(f"after {seconds} s")


def judged(kernel, gates=None, **fields):
    local = executor.LocalExecutor(1)
    local.start({"device": "cpu", "allow": "no-kernel", "gates": gates, "timeout": 3600}, unconfined=False)
    local.warm_up()
    with contextlib.closing(task_queue.TaskQueue(local, 1)) as tasks:
        (job,) = tasks.submit([read_request(task("a", kernel, **fields))])
        return job.future.result(timeout=120)


def sleeps_after(calls, expression):
    """It would take an hour, if nothing ended it."""
    body = f"CALLS.append(1)\nif len(CALLS) > {calls}:\n    time.sleep(3600)\nreturn {expression}"
    return model(body, before="CALLS = []")


@pytest.mark.parametrize(
    ("kernel", "status", "verdict", "reward"),
    [
        (model("x * 3", before="time.sleep(3600)"), "timeout", "inconclusive", 0),
        (sleeps_after(12, "x * 3"), "timeout", "inconclusive", 0.1),
        (sleeps_after(3, "x * 4"), "completed", "fail", 0.1),
        (sleeps_after(10, "x * 4"), "completed", "fail", 0.1),
    ],
    ids=["as it loads", "right so far", "wrong in the stock test", "wrong, while it is shrunk"],
)
def test_the_timeout_ends_a_task_and_spares_no_kernel(kernel, status, verdict, reward):
    result = judged(kernel, timeout=4)
    assert (result["status"], result["verdict"], result["graded_reward"]) == (status, verdict, reward)
    assert not result["correctness"]


def test_the_timeout_ends_the_timing_too_and_the_pass_stands():
    # Only the worker that times the reference has a folder of that name.
    slow_reference = problem("x * 3", before="time.sleep(3600 * os.getcwd().endswith('reference'))")
    result = judged(RIGHT, "CMP-01", timeout=8, reference_code=slow_reference)
    assert (result["status"], result["correctness"], result["speedup"], result["graded_reward"]) == (
        "completed",
        True,
        0,
        0.5,
    )


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (model("torch.where(x == x, x * 3, 0).half().float()"), "also: "),
        (model("x * 3", before="raise ValueError('first ' + '\\x1b\\u4e2d 1.5' * 9999)"), "ValueError: first"),
    ],
    ids=["many faults", "a long error"],
)
def test_a_result_fits_in_a_prompt(kernel, words):
    result = judged(kernel)
    assert len(json.dumps(result, ensure_ascii=False, indent=2).encode()) < 1400 and words in result["error_message"]


def test_a_bad_contract_is_inconclusive_and_is_not_asked_again():
    result = judged(RIGHT, reference_code=f"{TRIPLE}CONTRACT = {{'fixed': 'y'}}")
    assert (result["status"], result["verdict"], result["graded_reward"]) == ("completed", "inconclusive", None)
    assert "'y'" in result["error_message"]


def test_the_server_gives_levels_under_a_contract_that_fits_only_its_tasks():
    options = "--device cpu --gates CMP-01,EXC-01 --level general --by-level --may-overwrite values".split()
    reference = problem("values * 3", arguments="values")
    kernels = [model("torch.where(x == x, x * 3, 0)", before="CONTRACT = {'level': 'stated'}"), RIGHT]
    tasks = [task(str(at), one, reference_code=reference, run_performance=False) for at, one in enumerate(kernels)]
    with serving(*options) as call:
        wrong, right = call("/evaluate/batch", {"batch_id": "b", "tasks": tasks})[1]["results"]
    assert (wrong["verdict"], wrong["holds"], right["holds"]) == ("fail", "stated", "general")
    assert 0.2 < wrong["graded_reward"] < 0.3 and right["graded_reward"] == 0.7
    assert "(lost-nan, at level general)" in wrong["error_message"] and "declare" not in wrong["error_message"]


def test_a_task_whose_time_runs_out_while_it_is_read_has_timed_out():
    late = Task(TRIPLE, RIGHT + "\n" * 70_000, time_limit=TimeLimit(0.001))
    assert Scheduler({"device": "cpu"}, 1).run(late).hindrance == "time-limit"


def test_a_request_cannot_widen_what_its_kernel_sees():
    request = read_request(task("a", pass_env=["HOME"], allow_read=["/"], options={"allow_read": "/"}, unconfined=True))
    assert request.task.options == {"time": 5}


NET = RIGHT.replace("Model", "Net")


@pytest.mark.parametrize(
    "answer",
    [NET, f"Here:\n```python\n{NET}```\nDone.", f"{NET}\nThis fuses the ops:\n- one pass", f'"""\n```\n"""\n{NET}'],
    ids=["plain", "fenced", "prose after", "fence in a docstring"],
)
@pytest.mark.parametrize("padding", ["", "\n" * 70_000], ids=["short", "read by a child"])
def test_an_entry_point_is_found_in_any_answer(answer, padding):
    names = {}
    exec(read_pair(read_request(task("a", answer + padding, entry_point="Net")).task, None).kernel.text, names)
    assert issubclass(names["ModelNew"], names["NetNew"])


def test_bad_requests_are_refused_with_a_cause(held):
    scheduler, call = held(capacity=2)
    batch = "/evaluate/batch"
    for path, body, status, words in [
        ("/evaluate", b"{", 400, "not JSON"),
        ("/evaluate", b"[" * 100000, 400, "not JSON"),
        ("/evaluate", b" " * (17 << 20), 413, "16 MiB"),
        ("/evaluate", task("a", "#" * (2**20 + 1)), 413, "1 MiB"),
        ("/evaluate", [], 422, "JSON object"),
        ("/evaluate", task("a", None), 422, "kernel_code is missing"),
        ("/evaluate", task("a" * 101), 422, "task_id"),
        ("/evaluate", task("a", timeout="soon"), 422, "timeout must be a whole number"),
        ("/evaluate", task("a", num_perf_trials=0), 422, "from 1 to 1000"),
        ("/evaluate", task("a", entry_point="a b"), 422, "entry_point"),
        ("/evaluate", task("a", reference_backend="torch_compile"), 422, "reference_backend"),
        (batch, {"batch_id": "b", "tasks": []}, 422, "empty"),
        (batch, {"batch_id": "b", "tasks": [task("a"), task("a")]}, 422, "same task_id"),
        (batch, {"batch_id": "b", "tasks": [task(name) for name in "abc"]}, 413, "never fit"),
    ]:
        got, answer = call(path, body)
        assert got == status and words in answer["detail"], answer
    assert call("/evaluate", task("a"), **{"Content-Type": "text/plain"})[0] == 415
    assert call("/evaluate", task("a"), Host="example.invalid")[0] == 403
    assert not scheduler.tasks


JSON = st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=3)
FIELDS = [*task(""), "timeout", "entry_point", "workflow", "run_performance", "enable_profiling", "force_refresh"]
FIELDS += ["full_report"]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.sampled_from(FIELDS), JSON)
def test_any_value_of_a_field_is_taken_or_refused_by_name(field, value):
    try:
        request = read_request(task("a") | {field: value})
    except Refusal as refusal:
        assert refusal.status == 422 and field in str(refusal)
    else:
        assert 0 <= request.task.options["time"] <= 1000 and 0 < request.timeout <= 3600


def test_a_token_is_asked_of_every_route(held):
    _, call = held(token=TOKEN)
    basic = "Basic " + base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
    assert [call("/health", Authorization=one)[0] for one in (f"Bearer {TOKEN}", basic)] == [200, 200]
    for wrong in ("", TOKEN, "Bearer", f"Bearer {TOKEN}x", "Basic ?", "Basic \xe9", "Bearer \xe9"):
        assert call("/health", Authorization=wrong)[0] == 401
    requests = [("/evaluate", task("a")), ("/evaluate/batch", {}), ("/status/a",), ("/results/a",)]
    assert {call(*request)[0] for request in requests} == {401}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.invalid"])
def test_any_address_but_loopback_needs_a_token(host, monkeypatch, capsys):
    """Nothing here may listen, even if the guard is broken."""
    monkeypatch.setattr(server, "make_executor", None)
    monkeypatch.setattr(server.signal, "signal", lambda *handler: None)
    monkeypatch.delenv("WARPVET_TOKEN", raising=False)
    assert cli.main(["serve", "--host", host]) == 2 and "needs WARPVET_TOKEN" in capsys.readouterr().err
    monkeypatch.setenv("WARPVET_TOKEN", "short")
    with pytest.raises(UsageError, match="16 characters"):
        access.take_token(host)
    monkeypatch.setenv("WARPVET_TOKEN", TOKEN)
    assert access.take_token(host) == TOKEN
    assert [access.take_token(own) for own in ("127.0.0.1", "::1", "localhost")] == [None] * 3
