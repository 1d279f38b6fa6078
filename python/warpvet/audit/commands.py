"""The arguments of `warpvet audit` and `warpvet report`, and what each does with them."""

import argparse
import contextlib
import os
import signal
import sys
from pathlib import Path
from typing import Any


def count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= 10**6:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 to a million, not {text!r}")
    return int(text)


def add_audit_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, help="a KernelBench run folder, JSON lines, or Dr. Kernel's parquet")
    parser.add_argument("--db", type=Path, required=True, metavar="FILE", help="for the results; a rerun resumes")
    parser.add_argument("--problems", type=Path, metavar="DIR", help="KernelBench's problems, for a run folder")
    parser.add_argument("--jobs", type=count, metavar="N", help="checks at a time on a machine (default: its cores)")
    parser.add_argument("--ray", metavar="ADDRESS", help="judge on this Ray cluster: HOST:PORT, or auto")
    parser.add_argument("--retry-inconclusive", action="store_true", help="judge the inconclusive kernels again")
    parser.epilog = "exit codes: 0 every row is recorded, whatever its verdict; 2 bad usage; 3 stopped, so run it again"


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("db", type=Path, help="a database that audit wrote")
    parser.add_argument("--format", choices=("text", "json", "csv", "html", "kernelbench"), default="text")
    parser.add_argument("--sample", type=count, metavar="N", help="draw this many disputed kernels to read")


def audit(arguments: argparse.Namespace, options: dict[str, Any]) -> str:
    from warpvet.audit.run import run_audit

    handlers = {number: signal.signal(number, _leave) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        # Ray prints its own news, and stdout is for the summary alone.
        with contextlib.redirect_stdout(sys.stderr):
            return run_audit(
                arguments.source,
                arguments.db,
                options,
                problems=arguments.problems,
                jobs=arguments.jobs,
                ray=arguments.ray,
                retry=arguments.retry_inconclusive,
            )
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _leave(number: int, frame: object) -> None:
    """Threads cannot be interrupted in a check. Nothing needs tidying: workers end with this process."""
    os.write(2, b"\nwarpvet: interrupted; the same command will go on from here\n")
    os._exit(128 + number)


def report(arguments: argparse.Namespace) -> str:
    from warpvet.report.audit_report import report_audit

    return report_audit(arguments.db, arguments.format, arguments.sample)
