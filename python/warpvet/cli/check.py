"""`warpvet check` and `warpvet replay`."""

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from warpvet import formats
from warpvet.cli.command import FAILED, INCONCLUSIVE, PASSED, Command
from warpvet.cli.flags import add_judging_flags, add_time_flag, add_worker_flags, given_options
from warpvet.judge import judge_sources
from warpvet.options import Options
from warpvet.replay import read_replay, write_replay
from warpvet.report import Report
from warpvet.report.junit import render_junit
from warpvet.report.text import render_text
from warpvet.source import Source, read_source, read_text

_EXIT_CODES = {"pass": PASSED, "fail": FAILED, "inconclusive": INCONCLUSIVE}
_RENDERERS: dict[str, Callable[[Report], str]] = {
    "text": lambda report: render_text(report, colour=sys.stdout.isatty() and not os.environ.get("NO_COLOR")),
    "json": lambda report: json.dumps(report.to_dict(), indent=2),
    "junit": render_junit,
}


def _add_check_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problem", help="a Python file with Model, get_inputs and get_init_inputs")
    parser.add_argument("kernel", help="a file with ModelNew")
    add_judging_flags(parser)
    add_time_flag(parser)
    parser.add_argument("--format", choices=_RENDERERS, default="text")


def _check(arguments: argparse.Namespace) -> tuple[str, int]:
    options = Options.of(given_options(arguments))
    pair = formats.convert(read_text(Path(arguments.problem), "problem"), read_text(Path(arguments.kernel), "kernel"))
    with _progress() as on_gate:
        report = judge_sources(pair.problem, pair.kernel, options, on_gate=on_gate)
    _add_replays(report, pair.problem, pair.kernel, options)
    return _RENDERERS[arguments.format](report), _EXIT_CODES[report.verdict]


def _add_replays(report: Report, problem: Source, kernel: Source, options: Options) -> None:
    paths: dict[int, str] = {}
    try:
        for finding in report.findings:
            if finding.severity == "fail" and finding.inputs is not None:
                if finding.cause not in paths:
                    paths[finding.cause] = write_replay(finding, problem, kernel, options, report.scope)
                finding.replay = paths[finding.cause]
    except OSError as error:
        report.notes.append(f"no replay file could be written: {error.strerror}")


def _add_replay_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="a replay file that check wrote")
    parser.add_argument("--kernel", metavar="FILE", help="ask this kernel instead of the stored one, to try a fix")
    add_worker_flags(parser)
    parser.add_argument("--format", choices=_RENDERERS, default="text")


def _replay(arguments: argparse.Namespace) -> tuple[str, int]:
    stored = read_replay(arguments.file, given_options(arguments))
    kernel = read_source(Path(arguments.kernel), "kernel") if arguments.kernel else stored.kernel
    with _progress():
        report = judge_sources(stored.problem, kernel, stored.options, replay=stored.question)
    return _RENDERERS[arguments.format](report), _EXIT_CODES[report.verdict]


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    """Yields a function that shows a gate's name on one line of a terminal."""

    def show(text: str) -> None:
        if sys.stderr.isatty():
            print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)

    show("starting")
    try:
        yield lambda gate: show(f"checking {gate}")
    finally:
        show("")


CHECK = Command("check", "judge a kernel against its problem", _add_check_arguments, _check, "judge")
REPLAY = Command("replay", "ask a failing probe again", _add_replay_arguments, _replay, "judge")
