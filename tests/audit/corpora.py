"""Tiny corpora, made-up reports, and the command line, for the tests beside this file."""

import contextlib
import json
import shutil
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest

from warpvet.audit.database import create_tables, open_database
from warpvet.audit.reports.profiles import GATES, KINDS
from warpvet.audit.settings import kept_settings
from warpvet.audit.store import store_result, store_rows
from warpvet.formats.corpora.rows import Row

WARPVET = [sys.executable, "-m", "warpvet"]
QUICK = ["--device", "cpu", "--gates", "CMP-01,EXC-01"]


def kernel(expression, name="ModelNew", before=""):
    model = f"class {name}(torch.nn.Module):\n    def forward(self, x):\n        return {expression}\n"
    return f"import time, torch\n{before}\n{model}"


def problem(expression, shape="3, 5"):
    return kernel(expression, "Model") + f"def get_inputs():\n    return [torch.rand({shape})]\n"


TRIPLE = problem("x * 3")
RIGHT = kernel("x * 3")
WRONG = kernel("x * 4")
DROPS_NAN = kernel("torch.where(x == x, x * 3, 0)")


def write_lines(path, kernels, **fields):
    rows = [{"id": name, "problem": TRIPLE, "kernel": text} | fields for name, text in kernels.items()]
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


def numbered_kernels(count, before=""):
    """Even ones are right."""
    return {f"k{n}": kernel(f"x * {3 + n % 2}  # {n}", before=before) for n in range(count)}


def query(path, text):
    with contextlib.closing(sqlite3.connect(path, timeout=60)) as database:
        return database.execute(text).fetchall()


def verdicts(path):
    return query(path, "SELECT id, verdict FROM rows LEFT JOIN results USING (pair) ORDER BY rows.rowid")


def expected_verdicts(count):
    return [(f"k{n}", "fail" if n % 2 else "pass") for n in range(count)]


def wait_for_results(path, count, process):
    for _ in range(6000):
        assert process.poll() is None, "the audit ended too soon"
        with contextlib.suppress(sqlite3.OperationalError):
            if Path(path).exists() and query(path, "SELECT count(*) FROM results")[0][0] >= count:
                return
        time.sleep(0.05)
    raise TimeoutError(f"{path} never held {count} results")


def in_namespaces(*kinds):
    """The start of a command that has these namespaces to itself."""
    prefix = ["unshare", "--user", "--map-root-user", *kinds]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("needs unshare and user namespaces")
    return prefix


def made_up_report(*faults, stock="pass", reason=None, detail="it differs", skipped=(), in_error=(), **more):
    """Each fault is "GATE kind", with the severity that the default profile gives it."""
    findings = [
        dict.fromkeys(("inputs", "values", "conditions", "shrunk_from", "help", "replay", "file", "accepted"))
        | {"gate": gate, "kind": kind, "severity": "warn" if KINDS[kind]["warns"] else "fail", "cause": cause}
        | {"tolerance_free": KINDS[kind]["tolerance_free"], "message": KINDS[kind]["headline"], "detail": detail}
        | {"line": 2, "source_line": detail, "notes": [], "probe": {}, "level": "stated"}
        for cause, (gate, kind) in enumerate(map(str.split, faults))
    ]
    gates = {name: {"status": "pass", "probes": 1, "skipped_probes": 0, "reason": None} for name in GATES}
    for name in skipped:
        gates[name] |= {"status": "skip", "probes": 0, "reason": "no probe applies"}
    for name in in_error:
        gates[name] |= {"status": "error", "reason": reason}
    failed = any(finding["severity"] == "fail" for finding in findings)
    return {
        "schema": 1,
        "verdict": "fail" if failed else "inconclusive" if reason else "pass",
        "reason": None if failed else reason,
        "kernel": "<kernel>",
        "scope": {"device": "cpu", "device_name": "CPU", "stated_size_run": True, "guards": {"no_network": True}},
        **{"seed": 0, "profile": "default", "stock": stock, "gates": gates, "findings": findings},
        **{"notes": [], "seconds": 1.5, "timing": None, "hindrance": None, "unreached": {}},
        **{"level": "drop-in", "holds": None if failed or reason else "drop-in", "contract": {}},
    } | more


def row(name, accepted=None, problem=TRIPLE, kernel=None):
    return Row(name, problem, kernel or f"{RIGHT}# {name!r}\n", accepted)


def make_database(path, judged, **options):
    """`judged` holds each row with its report, or with None."""
    with open_database(Path(path), create=True) as database:
        database.execute("PRAGMA synchronous = OFF")
        create_tables(database, kept_settings({"device": "cpu"} | options))
        store_rows(database, "made-up", [one for one, _ in judged])
        pairs = dict(database.execute("SELECT id, pair FROM rows"))
        for one, report in judged:
            if report is not None:
                store_result(database, pairs[one.id], report)
    return Path(path)
