"""`warpvet check` and `warpvet replay`."""

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import warpvet
from warpvet import formats
from warpvet._native import UsageError
from warpvet.cli.command import FAILED, INCONCLUSIVE, PASSED, Command
from warpvet.cli.flags import add_judging_flags, add_time_flag, add_worker_flags, given_options
from warpvet.contract import with_project
from warpvet.judge import judge_sources
from warpvet.options import Options
from warpvet.replays.files import add_replays, read_replay
from warpvet.report import Report
from warpvet.report.github import annotations_of, is_on_github
from warpvet.report.junit import render_junit
from warpvet.report.sarif import render_sarif
from warpvet.report.text import render_text
from warpvet.sides import Side
from warpvet.source import read_text

_EXIT_CODES = {"pass": PASSED, "fail": FAILED, "inconclusive": INCONCLUSIVE}
_RENDERERS: dict[str, Callable[[Report], str]] = {
    "text": lambda report: render_text(report, colour=sys.stdout.isatty() and not os.environ.get("NO_COLOR")),
    "json": lambda report: json.dumps(report.to_dict(), indent=2),
    "junit": render_junit,
    "sarif": lambda report: render_sarif(report, warpvet.__version__),
}


def _add_check_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problem", help="a Python file with Model and get_inputs, or a benchmark's task")
    parser.add_argument("kernel", help="a file with ModelNew, or a solution of that task")
    parser.add_argument("--case", type=int, metavar="N", help="take the task's Nth case for the stated one")
    add_judging_flags(parser)
    add_time_flag(parser)
    parser.add_argument("--format", choices=_RENDERERS, default="text")


def _check(arguments: argparse.Namespace) -> tuple[str, int]:
    options = Options.of(with_project(given_options(arguments)))
    pair = formats.convert(
        formats.read_problem(Path(arguments.problem), arguments.case), read_text(Path(arguments.kernel), "kernel")
    )
    with _progress() as on_gate:
        report = judge_sources(pair.problem, pair.kernel, options, on_gate=on_gate)
    add_replays(report, Side.of(pair.problem), Side.of(pair.kernel), options)
    return _conclude(report, arguments.format)


def _add_replay_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="a replay file that check or assert_conforms wrote")
    parser.add_argument("--kernel", metavar="FILE", help="ask this kernel instead of the stored one, to try a fix")
    parser.add_argument("--save-tensors", metavar="FILE", help="write the inputs and both answers, for torch.load")
    add_worker_flags(parser)
    parser.add_argument("--format", choices=_RENDERERS, default="text")


def _replay(arguments: argparse.Namespace) -> tuple[str, int]:
    kernel = Side.of(read_text(Path(arguments.kernel), "kernel")) if arguments.kernel else None
    stored = read_replay(arguments.file, given_options(arguments), kernel)
    with _progress():
        report = stored.judge()
        if arguments.save_tensors and report.verdict != "inconclusive":
            _save(stored.tensors(), arguments.save_tensors)
            report.notes.append(f"the tensors are in {arguments.save_tensors}")
    return _conclude(report, arguments.format)


def _save(tensors: object, path: str) -> None:
    import torch

    try:
        with open(path, "wb") as file:
            torch.save(tensors, file)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def _conclude(report: Report, form: str) -> tuple[str, int]:
    if is_on_github():
        # The runner reads both streams, and stdout may be going to a file.
        for line in annotations_of(report):
            print(line, file=sys.stderr)
    return _RENDERERS[form](report), _EXIT_CODES[report.verdict]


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
