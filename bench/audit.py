"""Kernels a minute through `warpvet audit`, with its start counted.

python bench/audit.py kernels.jsonl audit.db [--seconds S] [options of audit]
"""

import argparse
import contextlib
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

_SECONDS_BETWEEN_LINES = 10


def judged(path: Path) -> int:
    if not path.exists():
        return 0
    with contextlib.closing(sqlite3.connect(path, timeout=60)) as database:
        has_table = database.execute("SELECT 1 FROM sqlite_master WHERE name = 'results'").fetchone()
        return int(database.execute("SELECT count(*) FROM results").fetchone()[0]) if has_table else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("source")
    parser.add_argument("db", type=Path)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop the audit after so long")
    arguments, options = parser.parse_known_args()
    before, started = judged(arguments.db), time.monotonic()
    audit = subprocess.Popen(
        [sys.executable, "-m", "warpvet", "audit", arguments.source, "--db", arguments.db, *options]
    )
    while audit.returncode is None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            audit.wait(min(_SECONDS_BETWEEN_LINES, max(0, started + arguments.seconds - time.monotonic())))
        seconds = time.monotonic() - started
        stopped = audit.returncode is None and seconds >= arguments.seconds
        if stopped:
            audit.terminate()
            audit.wait()
        count = judged(arguments.db) - before
        print(f"{seconds:6.0f} s {count:6} kernels {60 * count / seconds:6.0f} a minute", flush=True)
    return 0 if stopped else audit.returncode


if __name__ == "__main__":
    sys.exit(main())
