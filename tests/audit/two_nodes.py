"""Audits and serves on a Ray cluster of two nodes while parts of it are killed, and writes what happened to seen.json.

test_ray.py runs this in a network namespace, so that the cluster has loopback and nothing else.
"""

import concurrent.futures
import contextlib
import fcntl
import http.client
import json
import os
import runpy
import signal
import socket
import struct
import subprocess
from pathlib import Path

import ray
from corpora import QUICK, TRIPLE, WARPVET, numbered_kernels, query, verdicts, wait_for_results, write_lines
from ray.cluster_utils import Cluster
from support import wait_until

SET_INTERFACE_FLAGS, UP = 0x8914, 1
SET_NAME, NO_NEW_PRIVILEGES = 15, 38
COUNT = 12
PORT, JSON = 8000, {"Content-Type": "application/json"}


def workers():
    """The process of each, by its node."""
    actors = ray._private.state.actors().values()
    return {one["Address"]["NodeID"]: one["Pid"] for one in actors if one["State"] == "ALIVE"}


@contextlib.contextmanager
def audit(name, address, seen, *options):
    command = [*WARPVET, "audit", "rows.jsonl", "--db", "a.db", "--ray", address, *(options or QUICK)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        yield process
        out, err = process.communicate()
    rows = verdicts("a.db") if Path("a.db").exists() and Path("a.db").stat().st_size else None
    seen[name] = {"code": process.returncode, "out": out, "err": err, "verdicts": rows}


def results():
    return query("a.db", "SELECT count(*) FROM results")[0][0]


def held_kernels():
    names = []
    for path in Path("/proc").glob("[0-9]*/comm"):
        with contextlib.suppress(OSError):
            names.append(path.read_text())
    return names.count("held kernel\n")


def ask(path, body=None):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", PORT, timeout=300)) as connection:
        connection.request("POST" if body else "GET", path, body and json.dumps(body), JSON)
        return json.loads(connection.getresponse().read())


def jobs():
    return ask("/health")["queue_status"]["jobs"]


def task(name, kernel, **fields):
    return {"task_id": name, "reference_code": TRIPLE, "kernel_code": kernel, "run_performance": False} | fields


def serve(cluster, seen):
    """The cluster has only its head. No kernel finishes loading while the file `hold/on` exists."""
    (hold := Path("hold/on").absolute()).parent.mkdir()
    hold.touch()
    waits = f"import ctypes, os\nctypes.CDLL(None).prctl({SET_NAME}, b'held kernel')\n"
    waits += f"while os.path.exists({str(hold)!r}):\n    time.sleep(0.1)"
    tasks = [task(name, kernel) for name, kernel in numbered_kernels(4, before=waits).items()]
    options = ["--port", str(PORT), "--ray", "auto", "--allow-read", hold.parent, "--timeout", "600", *QUICK]
    with (
        open("errors", "w") as errors,
        subprocess.Popen([*WARPVET, "serve", *options], stdout=subprocess.PIPE, stderr=errors, text=True) as server,
        concurrent.futures.ThreadPoolExecutor(1) as client,
    ):
        try:
            seen["address"] = server.stdout.readline()
            other = cluster.add_node(num_cpus=1)
            wait_until(lambda: jobs() == 2)
            batch = client.submit(ask, "/evaluate/batch", {"batch_id": "b", "tasks": tasks})
            wait_until(lambda: held_kernels() == 2)
            cluster.remove_node(other, allow_graceful=False)
            wait_until(lambda: jobs() == 1 and held_kernels() == 1)
            hold.unlink()
            seen["results"] = batch.result()["results"]

            hold.touch()
            seen["late"] = ask("/evaluate", tasks[0] | {"task_id": "late", "timeout": 1})
            client.submit(ask, "/evaluate", tasks[0] | {"task_id": "unfinished"})
            wait_until(lambda: held_kernels() == 1)
        finally:
            server.terminate()
    wait_until(lambda: held_kernels() == 0 and not workers())
    seen |= {"code": server.returncode, "err": Path("errors").read_text()}


def serve_unconfined(seen):
    """From here on no process that this one starts can confine a kernel."""
    restricted = runpy.run_path(str(Path(__file__).parents[1] / "python/restricted.py"))
    assert restricted["libc"].prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0) == 0
    restricted["refuse"](restricted["CALLS"].values())
    cluster = Cluster()
    cluster.add_node(num_cpus=1, include_dashboard=False)
    command = [*WARPVET, "serve", "--port", "0", "--ray", cluster.address, *QUICK]
    server = subprocess.run(command, capture_output=True, text=True, timeout=240)
    seen |= {"code": server.returncode, "out": server.stdout, "err": server.stderr}


def main():
    with socket.socket() as handle:
        fcntl.ioctl(handle, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    write_lines("rows.jsonl", numbered_kernels(COUNT, before="time.sleep(1.5)"))
    seen = {}
    with audit("no cluster", "127.0.0.1:6379", seen):
        pass

    cluster = Cluster()
    head = cluster.add_node(num_cpus=1, include_dashboard=False)
    other = cluster.add_node(num_cpus=1)
    ray.init(cluster.address, log_to_driver=False)
    with audit("no GPU", cluster.address, seen, "--device", "cuda"):
        pass
    with audit("killed", cluster.address, seen) as process:
        wait_for_results("a.db", 2, process)
        seen["nodes at work"] = len(workers())
        process.kill()
    with audit("resumed", "auto", seen) as process:
        wait_for_results("a.db", results() + 2, process)
        os.kill(workers()[head.node_id], signal.SIGKILL)
        wait_for_results("a.db", results() + 1, process)
        cluster.remove_node(other, allow_graceful=False)
    serve(cluster, seen.setdefault("served", {}))
    ray.shutdown()
    cluster.shutdown()
    serve_unconfined(seen.setdefault("unconfined", {}))
    Path("seen.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    main()
