"""The commands that judge no kernel of the user's: `calibrate`, `selftest` and `explain`."""

import argparse
from pathlib import Path

from warpvet.cli.command import PASSED, Command, say
from warpvet.cli.flags import add_device_flags, add_seed_flag, given_options
from warpvet.options import Options
from warpvet.report.explain import explain


def _add_calibrate_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--plot", type=Path, default="calibration.png", metavar="FILE", help="PNG, SVG or PDF")
    parser.add_argument("--device", metavar="auto|cuda[:N]|cpu", help="auto is a GPU, or else the CPU")
    add_seed_flag(parser)


def _calibrate(arguments: argparse.Namespace) -> tuple[str, int]:
    from warpvet.calibrate.command import calibrate

    return calibrate(Options.of(given_options(arguments)), arguments.plot)


def _add_selftest_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--timeout", type=float, default=900.0, metavar="S", help="for all of it (default 900)")
    add_device_flags(parser)


def _selftest(arguments: argparse.Namespace) -> tuple[str, int]:
    from warpvet.selftest import selftest  # It loads the recurrences, which no other command needs.

    return selftest(Options.of(given_options(arguments)), say)


def _add_explain_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="of a gate, a kind, a level or a word of a contract")


def _explain(arguments: argparse.Namespace) -> tuple[str, int]:
    return explain(arguments.name), PASSED


CALIBRATE = Command(
    "calibrate",
    "measure and plot each tolerance, between noise and error",
    _add_calibrate_arguments,
    _calibrate,
    "calibrate",
)
SELFTEST = Command(
    "selftest", "run every recurrence against fp64, and remember a pass", _add_selftest_arguments, _selftest, "test"
)
EXPLAIN = Command(
    "explain", "describe a gate, kind, level or word, or list them all", _add_explain_arguments, _explain, "explain"
)
