"""An audit that is cut short leaves a database that opens, and a rerun finishes it with each row once."""

import os
import pty
import signal
import subprocess
import sys
import termios
from pathlib import Path

import pytest
from corpora import (
    QUICK,
    WARPVET,
    expected_verdicts,
    in_namespaces,
    make_database,
    numbered_kernels,
    query,
    verdicts,
    wait_for_results,
    write_lines,
)

AUDIT = ["audit", "rows.jsonl", "--db", "disk/a.db", "--jobs", "2", *QUICK]
COUNT = 8


@pytest.fixture(autouse=True)
def corpus(warpvet):
    Path("disk").mkdir()
    write_lines("rows.jsonl", numbered_kernels(COUNT, before="time.sleep(0.2)"))


def assert_a_rerun_finishes(warpvet):
    assert warpvet("report", "disk/a.db")[0] == 0 and query("disk/a.db", "PRAGMA integrity_check") == [("ok",)]
    before = query("disk/a.db", "SELECT * FROM results")
    assert 0 < len(before) < COUNT
    code, out, _ = warpvet(*AUDIT)
    assert code == 0 and out.endswith(f"; {COUNT - len(before)} judged in this run\n")
    assert verdicts("disk/a.db") == expected_verdicts(COUNT)
    assert set(before) < set(query("disk/a.db", "SELECT * FROM results"))


@pytest.mark.parametrize(
    "number, code",
    [(signal.SIGKILL, -9), pytest.param(signal.SIGINT, 130, marks=pytest.mark.slow)],
    ids=["kill", "int"],
)
def test_after_a_signal(warpvet, number, code):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    with subprocess.Popen([*WARPVET, *AUDIT], stderr=terminal) as audit:
        try:
            wait_for_results("disk/a.db", 3, audit)
            assert "libtorch" not in Path(f"/proc/{audit.pid}/maps").read_text()
        finally:
            audit.send_signal(number)
    assert audit.returncode == code
    os.set_blocking(screen, False)
    with open(screen, "rb") as file, open(terminal, "wb"):
        shown = file.read().decode()
    assert "judging" in shown and f"1/{COUNT} [" in shown
    assert_a_rerun_finishes(warpvet)


def test_after_a_kill_in_the_middle_of_a_write(warpvet):
    before = make_database("disk/a.db", []).read_bytes()
    script = """
import os, pathlib
from warpvet.audit import database, store
from warpvet.formats.corpora import rows
def endless():
    yield from (rows.Row(str(n), "p", f"{n}" * 200_000) for n in range(40))
    os.kill(os.getpid(), 9)
with database.open_database(pathlib.Path("disk/a.db")) as opened:
    store.store_rows(opened, "rows.jsonl", endless())
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == -9
    assert Path("disk/a.db-journal").exists() and Path("disk/a.db").read_bytes() != before
    assert warpvet("report", "disk/a.db")[1].startswith("0 rows")
    assert Path("disk/a.db").read_bytes() == before


def test_after_a_full_disk(warpvet):
    script = 'mount -t tmpfs -o size=84k none disk || exit; "$@"; code=$?; cp -r disk kept; exit $code'
    command = [*in_namespaces("--mount"), "sh", "-c", script, "sh", *WARPVET, *AUDIT]
    audit = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert audit.returncode == 3 and "cannot write to disk/a.db: database or disk is full" in audit.stderr
    Path("kept").replace("disk")
    assert_a_rerun_finishes(warpvet)
