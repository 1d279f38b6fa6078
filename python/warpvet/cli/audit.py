"""`warpvet audit` and `warpvet report`. Each imports its work late, so that other commands start sooner."""

import argparse
import contextlib
import os
import signal
import sys
from pathlib import Path

from warpvet.cli.command import PASSED, Command
from warpvet.cli.flags import add_judging_flags, add_scheduler_flags, add_time_flag, count, given_options
from warpvet.contract import with_project


def _add_audit_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, help="a KernelBench run folder, a folder of tasks, JSON rows, or parquet")
    parser.add_argument("--db", type=Path, required=True, metavar="FILE", help="for the results; a rerun resumes")
    parser.add_argument(
        "--problems", type=Path, metavar="DIR", help="the problems, if they are not in the source folder"
    )
    parser.add_argument("--retry-inconclusive", action="store_true", help="judge the inconclusive kernels again")
    add_scheduler_flags(parser)
    add_judging_flags(parser)
    add_time_flag(parser)
    parser.epilog = "exit codes: 0 every row is recorded, whatever its verdict; 2 bad usage; 3 stopped, so run it again"


def _audit(arguments: argparse.Namespace) -> tuple[str, int]:
    from warpvet.audit.run import run_audit

    handlers = {number: signal.signal(number, _exit_at_once) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        # Ray prints its own news, and stdout is for the summary alone.
        with contextlib.redirect_stdout(sys.stderr):
            summary = run_audit(
                arguments.source,
                arguments.db,
                with_project(given_options(arguments)),
                problems=arguments.problems,
                jobs=arguments.jobs,
                ray=arguments.ray,
                retry=arguments.retry_inconclusive,
                unconfined=arguments.unconfined,
            )
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return summary, PASSED


def _exit_at_once(number: int, frame: object) -> None:
    """Threads cannot be interrupted in a check. Nothing needs tidying: workers end with this process."""
    os.write(2, b"\nwarpvet: interrupted; the same command will go on from here\n")
    os._exit(128 + number)


def _add_report_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("db", type=Path, help="a database that audit wrote")
    parser.add_argument("--format", choices=("text", "json", "csv", "html", "kernelbench"), default="text")
    parser.add_argument("--sample", type=count, metavar="N", help="draw this many disputed kernels to read")


def _report(arguments: argparse.Namespace) -> tuple[str, int]:
    from warpvet.audit.reports.render import report_audit

    return report_audit(arguments.db, arguments.format, arguments.sample), PASSED


AUDIT = Command("audit", "judge many kernels into a database", _add_audit_arguments, _audit, "judge")
REPORT = Command("report", "count, chart or sample an audit's database", _add_report_arguments, _report, "report")
