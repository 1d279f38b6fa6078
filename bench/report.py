"""Times `warpvet report` in each format, over a made-up audit of many rows.

Every row is a kernel of its own, with the text of a real one and findings drawn at random. The figures of the report
mean nothing; its time and memory are what is measured.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from warpvet.audit.database import create_tables, open_database
from warpvet.audit.reports.profiles import GATES, KINDS
from warpvet.audit.settings import kept_settings
from warpvet.audit.store import store_result, store_rows
from warpvet.contract import LEVELS
from warpvet.formats.corpora.rows import Row

CASES = Path(__file__).parent.parent / "tests" / "cases"
# Any kind may meet any other, since a report is quicker when outcomes repeat.
FAULTS = [(kind["owner"] or gate, name) for name, kind in KINDS.items() for gate in ("CMP-01", "CMP-03")]


def made_up_report(chance: random.Random) -> dict[str, Any]:
    findings = [
        {
            **{"gate": gate, "kind": kind, "severity": "warn" if KINDS[kind]["warns"] else "fail", "cause": cause},
            **{key: KINDS[kind][key] for key in ("tolerance_free", "help")},
            "message": KINDS[kind]["headline"],
            "detail": f"out[{chance.randrange(99)}, 0]: reference {chance.random():.7}, kernel {chance.random():.7}; "
            f"{chance.expovariate(1e-3):.3} times the error of a right run, where 8 is allowed",
            "line": chance.randrange(8, 30),
            "source_line": f"tl.store(out_ptr + offs, y, mask=offs < {chance.randrange(10_000)})",
            "inputs": f"x: [{chance.randrange(1, 99)}, {chance.randrange(1, 99)}]",
            **{"conditions": "signed values", "values": None, "shrunk_from": None, "notes": [], "probe": {}},
            **{"level": chance.choice(LEVELS), "file": None, "accepted": None},
        }
        for cause, (gate, kind) in enumerate(dict.fromkeys(chance.sample(FAULTS, chance.choice([0, 0, 1, 2, 3, 6]))))
    ]
    skipped = chance.sample(["CMP-02", "ORD-01", "ORD-03", "PRC-01"], chance.randrange(3))
    broken = [LEVELS.index(str(finding["level"])) for finding in findings if finding["severity"] == "fail"]
    failed = bool(broken)
    constant = not failed and chance.random() < 0.1
    return {
        "schema": 1,
        "verdict": "fail" if failed else "inconclusive" if constant else "pass",
        "reason": "the problem's output is constant" if constant else None,
        "level": LEVELS[-1],
        "holds": None if constant else (None, *LEVELS)[min(broken, default=len(LEVELS))],
        "scope": {"device": "cuda", "device_name": "none", "stated_size_run": True, "guards": {}},
        "stock": "fail" if chance.random() < (0.3 if failed else 0.01) else "pass",
        "gates": {
            gate: {"status": "pass", "probes": 0 if gate in skipped else 9, "skipped_probes": 0, "reason": None}
            for gate in GATES
        },
        **{"kernel": "<kernel>", "seed": 0, "profile": "default", "findings": findings, "notes": [], "seconds": 4.2},
        "unreached": {},
    }


def make_database(path: Path, count: int) -> None:
    cases = json.loads((CASES / "cases.json").read_text())
    texts = [[(CASES / case[role]).read_text() for role in ("problem", "kernel")] for case in cases]
    chance = random.Random(0)

    def row(number: int) -> Row:
        problem, kernel = chance.choice(texts)
        return Row(f"run/sample_{number}_kernel.py", problem, f"{kernel}# {number}\n", chance.random() < 0.7)

    with open_database(path, create=True) as database:
        database.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")
        create_tables(database, kept_settings({"device": "cuda"}))
        store_rows(database, "made-up", map(row, range(count)))
        for (pair,) in database.execute("SELECT id FROM pairs").fetchall():
            store_result(database, pair, made_up_report(chance))


def measure(path: Path, options: list[str]) -> None:
    with tempfile.TemporaryFile() as out:
        started = time.monotonic()
        process = subprocess.Popen([sys.executable, "-m", "warpvet", "report", path, *options], stdout=out)
        _, status, usage = os.wait4(process.pid, 0)
        elapsed = time.monotonic() - started
        if status != 0:
            sys.exit(f"warpvet report {' '.join(options)} failed")
        print(
            f"{' '.join(options):14} {elapsed:5.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU), "
            f"{usage.ru_maxrss / 1024:4.0f} MiB of memory, {out.tell() / 2**20:5.1f} MiB of output"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--db", type=Path, help="keep the database here, or use the one that is here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = arguments.db or Path(folder) / "audit.db"
        if not path.exists():
            make_database(path, arguments.rows)
        with open_database(path) as database:
            rows, findings = (database.execute(f"SELECT count(*) FROM {t}").fetchone()[0] for t in ("rows", "findings"))
        print(f"{rows} rows, {findings} findings, {path.stat().st_size / 2**20:.0f} MiB")
        for options in (*(["--format", form] for form in ("text", "json", "csv", "html")), ["--sample", "31"]):
            measure(path, options)


if __name__ == "__main__":
    main()
