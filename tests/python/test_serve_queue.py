"""The server's queue, with stand-ins for a machine and for a cluster."""

import concurrent.futures
import dataclasses
import math
import queue

import pytest
from serving import passing, task
from support import wait_until

from warpvet.scheduling.task import CheckLost, MachineUnusable
from warpvet.serve import task_queue

pytest.importorskip("aiohttp", reason="needs the extra warpvet[serve]")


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
