"""Audits on a Ray cluster of two nodes while parts of it are killed, and writes what happened to seen.json.

test_ray.py runs this in a network namespace, so that the cluster has loopback and nothing else.
"""

import contextlib
import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
from pathlib import Path

import ray
from corpora import QUICK, WARPVET, numbered_kernels, query, verdicts, wait_for_results, write_lines
from ray.cluster_utils import Cluster

SET_INTERFACE_FLAGS, UP = 0x8914, 1
COUNT = 12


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
    Path("seen.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    main()
