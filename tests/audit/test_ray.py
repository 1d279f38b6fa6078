import concurrent.futures
import importlib.util
import itertools
import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import Mock

import pytest
from corpora import RIGHT, expected_verdicts, in_namespaces, write_lines

from warpvet.scheduling.task import CheckLost, MachineUnusable, Task, TimeLimit


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    if importlib.util.find_spec("ray") is None:
        pytest.skip("needs Ray")
    folder = tmp_path_factory.mktemp("ray")
    # Every process of the cluster ends with its namespace.
    alone = in_namespaces("--net", "--pid", "--fork", "--mount-proc", "--kill-child")
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory() as short:
        environment = os.environ | {
            "RAY_USAGE_STATS_ENABLED": "0",
            # Without it, Ray listens on the machine's address and not on loopback.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "PYTHONPATH": str(Path(__file__).parents[1] / "python"),
            **dict.fromkeys(("RAY_TMPDIR", "TMPDIR", "HOME"), short),
        }
        script = Path(__file__).with_name("two_nodes.py")
        subprocess.run([*alone, sys.executable, script], cwd=folder, env=environment, check=True, timeout=1200)
    return json.loads((folder / "seen.json").read_text())


@pytest.mark.slow
def test_an_audit_outlives_its_own_death_a_worker_and_a_node(seen):
    killed, resumed = seen["killed"], seen["resumed"]
    left = sum(verdict is None for _, verdict in killed["verdicts"])
    assert seen["nodes at work"] == 2 and 0 < left < 12
    assert (
        resumed["code"] == 0
        and resumed["out"] == f"12 rows: 6 pass, 6 fail, 0 inconclusive; {left} judged in this run\n"
    )
    assert list(map(tuple, resumed["verdicts"])) == expected_verdicts(12)
    assert resumed["err"].count("its checks will be made again") + resumed["err"].count("going on without") >= 2


@pytest.mark.slow
def test_a_cluster_that_cannot_judge_is_named_and_nothing_is_recorded(seen):
    absent, unfit = seen["no cluster"], seen["no GPU"]
    assert absent["code"] == 2 and "cannot join a Ray cluster at 127.0.0.1:6379" in absent["err"]
    assert unfit["code"] == 3 and "the cluster has no GPU" in unfit["err"]
    assert absent["verdicts"] is None and unfit["verdicts"] is None


@pytest.mark.slow
def test_a_server_takes_on_a_node_and_loses_no_task_with_it(seen):
    served = seen["served"]
    assert served["address"] == "listening on http://127.0.0.1:8000 (cpu, on the Ray cluster at auto)\n"
    assert [(one["task_id"], one["verdict"]) for one in served["results"]] == expected_verdicts(4)
    assert "its checks will be made again" in served["err"] or "going on without" in served["err"]
    assert (served["late"]["status"], served["late"]["graded_reward"], served["code"]) == ("timeout", 0, 143)


@pytest.mark.slow
def test_a_server_does_not_listen_for_a_cluster_that_cannot_confine(seen):
    server = seen["unconfined"]
    assert (server["code"], server["out"]) == (3, "") and "pass --unconfined" in server["err"].splitlines()[-1]


def remote_method(function):
    """It runs at once, on copies of its arguments."""

    def remote(*arguments):
        future = concurrent.futures.Future()
        try:
            future.set_result(pickle.loads(pickle.dumps(function(*pickle.loads(pickle.dumps(arguments))))))
        except Exception as error:
            future.set_exception(error)
        return Mock(future=lambda: future)

    return Mock(remote=remote)


@pytest.fixture
def on_one_node(monkeypatch):
    """Gives an executor whose node has `scheduler`, with Ray replaced. Each look at the clock takes a second."""
    pytest.importorskip("ray")
    from warpvet.scheduling import ray_executor

    def new_actor():
        actor = ray_executor._RemoteScheduler()
        return Mock(start=remote_method(actor.start), run=remote_method(actor.run))

    def start(scheduler):
        monkeypatch.setattr(ray_executor, "Scheduler", scheduler)
        executor = ray_executor.RayExecutor("auto", 1, lambda warning: None)
        executor.start({"device": "cpu"}, unconfined=False)
        return executor, cluster

    node = {"NodeID": "0" * 56, "Alive": True, "Resources": {"CPU": 1}, "NodeManagerAddress": "127.0.0.1"}
    cluster = Mock(**{"nodes.return_value": [node], "remote.return_value.options.return_value.remote": new_actor})
    monkeypatch.setattr(ray_executor, "ray", cluster)
    monkeypatch.setattr(ray_executor, "NodeAffinitySchedulingStrategy", Mock())
    monkeypatch.setattr(ray_executor, "time", Mock(monotonic=itertools.count().__next__))
    return start


@pytest.mark.parametrize("killed_in", ["warm_up", "run"])
def test_a_worker_that_the_memory_monitor_kills_is_started_again(on_one_node, killed_in):
    """Ray's monitor acts only when the whole machine is short of memory."""
    from ray.exceptions import OutOfMemoryError

    scheduler = Mock(**{"return_value.run.return_value": "report"})
    getattr(scheduler.return_value, killed_in).side_effect = [*[OutOfMemoryError("low on memory")] * 6, "report"]
    executor, cluster = on_one_node(scheduler)
    assert any(executor.has_room() and not executor.submit(Task("", "")).exception() for _ in range(1000))
    assert scheduler.call_count == 7 and cluster.kill.call_count == 6


def test_the_time_that_a_task_spends_on_a_node_is_charged_to_it(on_one_node):
    def run(task):
        task.time_limit.left -= 20

    executor, _ = on_one_node(lambda *settings: Mock(run=run))
    task = Task("", "", time_limit=TimeLimit(300))
    for left in (280, 260):
        executor.warm_up()
        assert executor.submit(task).result() is None and task.time_limit.left == left


def test_a_node_that_cannot_judge_costs_one_attempt_and_is_tried_again_later(on_one_node):
    scheduler = Mock(**{"return_value.run.side_effect": [MachineUnusable("the disk is full"), "report"]})
    executor, _ = on_one_node(scheduler)
    executor.warm_up()
    assert executor.jobs() == 1 and isinstance(executor.submit(Task("", "")).exception(), CheckLost)
    refusals = []
    while executor.jobs() == 0 or not refusals:
        try:
            executor.has_room()
        except MachineUnusable as error:
            refusals.append(str(error))
        assert len(refusals) < 1000
    assert len(refusals) > 10 and set(refusals) == {"no node of the cluster can judge; the last: the disk is full"}
    assert executor.submit(Task("", "")).result() == "report"


@pytest.mark.parametrize("command", [["audit", "rows.jsonl", "--db", "a.db"], ["serve", "--port", "0"]])
def test_without_ray_the_extra_is_named(warpvet, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "ray", None)
    write_lines("rows.jsonl", {"k": RIGHT})
    code, _, err = warpvet(*command, "--ray", "auto")
    assert code == 2 and "warpvet[ray]" in err
