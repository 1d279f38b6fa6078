"""The command line. This process never imports PyTorch."""

import argparse
import contextlib
import dataclasses
import json
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import warpvet
from warpvet._native import UsageError
from warpvet.audit import Unfinished
from warpvet.audit import commands as auditing
from warpvet.judge import judge_sources
from warpvet.options import Options
from warpvet.replay import read_replay, write_replay
from warpvet.report import Report
from warpvet.report.escape import escape
from warpvet.report.explain import explain
from warpvet.report.junit import render_junit
from warpvet.report.text import render_text
from warpvet.serve import command as serving
from warpvet.source import Source, read_source

_EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}
_BAD_USAGE = 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="warpvet",
        description="Holds generated GPU kernels to contracts.",
        epilog="exit codes: 0 pass, 1 a contract is broken, 2 bad usage, 3 could not be judged",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"warpvet {warpvet.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    check = command("check", "judge a kernel against its problem")
    check.add_argument("problem", help="a Python file with Model, get_inputs and get_init_inputs")
    check.add_argument("kernel", help="a file with ModelNew")

    replay = command("replay", "ask a failing probe again")
    replay.add_argument("file", help="a replay file that check wrote")
    replay.add_argument("--kernel", metavar="FILE", help="ask this kernel instead of the stored one, to try a fix")

    audit = command("audit", "judge many kernels into a database")
    auditing.add_audit_arguments(audit)
    auditing.add_report_arguments(command("report", "count, chart or sample an audit's database"))

    serve = command("serve", "answer KernelGYM's routes over HTTP")
    serving.add_arguments(serve)

    calibrate = command("calibrate", "measure and plot each tolerance, between noise and error")
    calibrate.add_argument("--plot", type=Path, default="calibration.png", metavar="FILE", help="PNG, SVG or PDF")

    testing = command("selftest", "run every recurrence against fp64, and remember a pass")
    testing.add_argument("--timeout", type=float, default=900.0, metavar="S", help="for all of it (default 900)")

    for judging in (check, audit, serve):
        judging.add_argument("--profile", metavar="default|paper", help="paper: its twelve gates, and every kind fails")
        judging.add_argument("--allow", action="append", metavar="KIND", help="only warn of this kind of finding")
        judging.add_argument("--deny", action="append", metavar="KIND", help="fail on this kind of finding")
        judging.add_argument("--gates", action="append", metavar="ID,...", help="run only these; a pass needs CMP-01")
        judging.add_argument("--memory", type=float, metavar="GIB", help="of the host that the kernel may hold")
        judging.add_argument("--max-size", type=float, metavar="GIB", help="reduce a stated size that is larger")
        judging.add_argument("--fail-fast", action="store_true", default=None, help="stop at the first failure")
    for judging in (check, audit):
        judging.add_argument("--time", type=int, metavar="N", help="time up to N calls of a kernel that passes")
    for judging in (check, audit, serve, calibrate):
        judging.add_argument("--seed", type=int, metavar="N", help="of every input, weight and shape (default 0)")
    calibrate.add_argument("--device", metavar="auto|cuda[:N]|cpu", help="auto is a GPU, or else the CPU")
    for judging in (check, audit, serve, replay, testing):
        judging.add_argument("--device", metavar="auto|cuda[:N]|sim|cpu", help="auto is a GPU, or else the simulator")
        judging.add_argument("--arch", metavar="sm_90a|sm_100a", help="to simulate (default sm_90a)")
    for judging in (check, audit, serve, replay):
        judging.add_argument("--timeout", type=float, metavar="S", help="for each call of the kernel (default 30)")
        judging.add_argument("--pass-env", action="append", metavar="NAME", help="let the code see this variable")
        judging.add_argument("--allow-read", action="append", metavar="PATH", help="let it read this file or folder")
    for judging in (check, replay):
        judging.add_argument("--format", choices=("text", "json", "junit"), default="text")

    command("explain", "describe a gate or a kind of finding, or list them all").add_argument(
        "name", nargs="?", metavar="GATE-OR-KIND"
    )
    return parser


def _given_options(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {field.name: getattr(arguments, field.name, None) for field in dataclasses.fields(Options)}
    return {name: value for name, value in given.items() if value is not None}


@contextlib.contextmanager
def _progress() -> Iterator[Any]:
    def show(text: str) -> None:
        if sys.stderr.isatty():
            print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)

    show("starting")
    try:
        yield lambda gate: show(f"checking {gate}")
    finally:
        show("")


def _check(arguments: argparse.Namespace) -> Report:
    options = Options.of(_given_options(arguments))
    problem, kernel = read_source(Path(arguments.problem), "problem"), read_source(Path(arguments.kernel), "kernel")
    with _progress() as on_gate:
        report = judge_sources(problem, kernel, options, on_gate=on_gate)
    _add_replays(report, problem, kernel, options)
    return report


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


def _replay(arguments: argparse.Namespace) -> Report:
    stored = read_replay(arguments.file, _given_options(arguments))
    kernel = read_source(Path(arguments.kernel), "kernel") if arguments.kernel else stored.kernel
    with _progress():
        return judge_sources(stored.problem, kernel, stored.options, replay=stored.question)


def _run(arguments: argparse.Namespace) -> tuple[str, int]:
    if arguments.command == "explain":
        return explain(arguments.name), 0
    if arguments.command == "selftest":
        from warpvet.selftest import selftest  # It loads the recurrences, which no other command needs.

        return selftest(Options.of(_given_options(arguments)), _print)
    if arguments.command == "calibrate":
        from warpvet.calibrate.command import calibrate

        return calibrate(Options.of(_given_options(arguments)), arguments.plot)
    if arguments.command == "serve":
        serving.serve(arguments, _given_options(arguments), _print)
    if arguments.command == "audit":
        return auditing.audit(arguments, _given_options(arguments)), 0
    if arguments.command == "report":
        return auditing.report(arguments), 0
    report = _check(arguments) if arguments.command == "check" else _replay(arguments)
    if arguments.format == "text":
        text = render_text(report, colour=sys.stdout.isatty() and not os.environ.get("NO_COLOR"))
    else:
        text = json.dumps(report.to_dict(), indent=2) if arguments.format == "json" else render_junit(report)
    return text, _EXIT_CODES[report.verdict]


def _print(text: str) -> None:
    try:
        sys.stdout.buffer.writelines(part.encode(sys.stdout.encoding, "backslashreplace") for part in (text, "\n"))
        sys.stdout.flush()
    except BrokenPipeError:
        # Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        text, code = _run(arguments)
        _print(text)
        return code
    except UsageError as error:
        print(f"warpvet: {escape(str(error))}", file=sys.stderr)
        return _BAD_USAGE
    except Unfinished as error:
        print(f"warpvet: the audit stopped: {escape(str(error))}; a rerun will go on from here", file=sys.stderr)
        return _EXIT_CODES["inconclusive"]
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        print("warpvet: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except Exception as error:
        verb = {"selftest": "test", "check": "judge", "replay": "judge", "audit": "judge"}.get(arguments.command)
        print(
            f"warpvet: could not {verb or arguments.command}: {type(error).__name__}: {escape(str(error))}",
            file=sys.stderr,
        )
        return _EXIT_CODES["inconclusive"]
