import concurrent.futures
import importlib.util
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import Mock

import pytest
from corpora import RIGHT, expected_verdicts, in_namespaces, write_lines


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
            **dict.fromkeys(("RAY_TMPDIR", "TMPDIR", "HOME"), short),
        }
        script = Path(__file__).with_name("two_nodes.py")
        subprocess.run([*alone, sys.executable, script], cwd=folder, env=environment, check=True, timeout=600)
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


@pytest.mark.parametrize("killed_while", ["starting", "judging"])
def test_a_worker_that_the_memory_monitor_kills_is_started_again(monkeypatch, killed_while):
    """Ray itself is replaced here, since its monitor acts only when the whole machine is short of memory."""
    ray = pytest.importorskip("ray")
    from warpvet.scheduling import ray_executor

    killed, actors = ray.exceptions.OutOfMemoryError("the node is low on memory"), []

    def method(error):
        future = concurrent.futures.Future()
        future.set_exception(error) if error else future.set_result(None)
        return Mock(**{"remote.return_value.future.return_value": future})

    def new_actor():
        error = killed if len(actors) < 6 else None
        actors.append(Mock(start=method(killed_while == "starting" and error), run=method(error)))
        return actors[-1]

    node = {"NodeID": "0" * 56, "Alive": True, "Resources": {"CPU": 1}, "NodeManagerAddress": "127.0.0.1"}
    cluster = Mock(**{"nodes.return_value": [node], "remote.return_value.options.return_value.remote": new_actor})
    monkeypatch.setattr(ray_executor, "ray", cluster)
    monkeypatch.setattr(ray_executor, "NodeAffinitySchedulingStrategy", Mock())
    monkeypatch.setattr(ray_executor, "time", Mock(monotonic=itertools.count().__next__))
    executor = ray_executor.RayExecutor("auto", 1, lambda warning: None)
    executor.start({"device": "cpu"}, unconfined=False)
    assert any(executor.has_room() and not executor.submit(None).exception() for _ in range(1000))
    assert len(actors) == 7 and cluster.kill.call_count == 6


def test_without_ray_the_extra_is_named(warpvet, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    write_lines("rows.jsonl", {"k": RIGHT})
    code, _, err = warpvet("audit", "rows.jsonl", "--db", "a.db", "--ray", "auto")
    assert code == 2 and "warpvet[ray]" in err
