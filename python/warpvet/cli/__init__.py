"""The command line. This process imports PyTorch only to save tensors."""

import argparse
import signal
import sys
from collections.abc import Sequence

import warpvet
from warpvet._native import UsageError
from warpvet.audit import Unfinished
from warpvet.cli.audit import AUDIT, REPORT
from warpvet.cli.check import CHECK, REPLAY
from warpvet.cli.command import BAD_USAGE, INCONCLUSIVE, Command, say
from warpvet.cli.mcp import MCP
from warpvet.cli.serve import SERVE
from warpvet.cli.tools import CALIBRATE, EXPLAIN, SELFTEST
from warpvet.report.escape import escape

COMMANDS = [CHECK, REPLAY, AUDIT, REPORT, SERVE, MCP, CALIBRATE, SELFTEST, EXPLAIN]


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="warpvet",
        description="Holds generated GPU kernels to contracts.",
        epilog="exit codes: 0 pass, 1 a contract is broken, 2 bad usage, 3 could not be judged",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"warpvet {warpvet.__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in COMMANDS:
        subparser = subparsers.add_parser(
            command.name, help=command.summary, description=command.summary, allow_abbrev=False
        )
        command.add_arguments(subparser)
        subparser.set_defaults(command=command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = make_parser().parse_args(argv)
    command: Command = arguments.command
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        text, code = command.run(arguments)
        say(text)
        return code
    except UsageError as error:
        return _complain(str(error), BAD_USAGE)
    except Unfinished as error:
        return _complain(f"the audit stopped: {error}; a rerun will go on from here", INCONCLUSIVE)
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        return _complain("interrupted", 128 + signal.SIGINT)
    except Exception as error:
        return _complain(f"could not {command.verb}: {type(error).__name__}: {error}", INCONCLUSIVE)


def _complain(text: str, code: int) -> int:
    print(f"warpvet: {escape(text)}", file=sys.stderr)
    return code
