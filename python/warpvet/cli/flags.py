"""The flags that several subcommands share. Those of a check are named as the fields of `Options` are."""

import argparse
import dataclasses
from typing import Any

from warpvet.options import Options


def add_device_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", metavar="auto|cuda[:N]|sim|cpu", help="auto is a GPU, or else the simulator")
    parser.add_argument("--arch", metavar="sm_90a|sm_100a", help="to simulate (default sm_90a)")


def add_worker_flags(parser: argparse.ArgumentParser) -> None:
    add_device_flags(parser)
    parser.add_argument("--timeout", type=float, metavar="S", help="for each call of the kernel (default 30)")
    parser.add_argument(
        "--time-limit", type=float, metavar="S", help="for a whole check (default 7200; 900 in an audit on a GPU)"
    )
    parser.add_argument("--pass-env", action="append", metavar="NAME", help="let the code see this variable")
    parser.add_argument("--allow-read", action="append", metavar="PATH", help="let it read this file or folder")


def add_seed_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, metavar="N", help="of every input, weight and shape (default 0)")


def add_judging_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--profile", metavar="default|paper", help="paper: its twelve gates, and every kind fails")
    parser.add_argument("--allow", action="append", metavar="KIND", help="only warn of this kind of finding")
    parser.add_argument("--deny", action="append", metavar="KIND", help="fail on this kind of finding")
    parser.add_argument("--gates", action="append", metavar="ID,...", help="run only these; a pass needs CMP-01")
    parser.add_argument("--memory", type=float, metavar="GIB", help="of the host that the kernel may hold")
    parser.add_argument("--max-size", type=float, metavar="GIB", help="reduce a stated size that is larger")
    parser.add_argument("--fail-fast", action="store_true", default=None, help="stop at the first failure")
    add_seed_flag(parser)
    add_worker_flags(parser)
    add_contract_flags(parser)


def add_contract_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what the kernel promises")
    group.add_argument("--level", metavar="stated|general|drop-in", help="to hold it to (default drop-in)")
    for flag, form, meaning in (
        ("--fixed", "ARG,...", "these arguments keep their values and their dimensions"),
        ("--may-overwrite", "ARG,...", "the kernel may spoil these; grad_output is the incoming gradient"),
        ("--dtypes", "DTYPE,...", "only these are promised"),
        ("--layouts", "dense|LAYOUT,...", "only these are promised"),
        ("--skip", "ID,...", "leave these gates out"),
        ("--requires", "CONDITION", "of an argument, such as 'x.shape[1] %% 16 == 0' or '0 < x <= 1'"),
        ("--accept", "[GATE:]KIND=REASON", "only warn of this known finding, and say when it has gone"),
    ):
        group.add_argument(flag, action="append", metavar=form, help=meaning)
    group.add_argument("--int-tolerance", type=int, metavar="N", help="by which an integer output may be off")


def add_time_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--time", type=int, metavar="N", help="time up to N calls of a kernel that passes")


def add_scheduler_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", type=count, metavar="N", help="checks at a time on a machine (default: by its cores)")
    parser.add_argument("--ray", metavar="ADDRESS", help="judge on this Ray cluster: HOST:PORT, or auto")
    parser.add_argument("--unconfined", action="store_true", help="run even where kernels cannot be confined")


def count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= 10**6:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 to a million, not {text!r}")
    return int(text)


def given_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Only those that the user named, since a replay file or a database may hold the others."""
    given = {field.name: getattr(arguments, field.name, None) for field in dataclasses.fields(Options)}
    return {name: value for name, value in given.items() if value is not None}
