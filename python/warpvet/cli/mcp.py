"""`warpvet mcp`."""

import argparse
import importlib.util
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

import warpvet
from warpvet import sandbox
from warpvet._native import UsageError
from warpvet.cli.command import PASSED, Command
from warpvet.cli.flags import add_judging_flags, add_time_flag, given_options
from warpvet.contract import with_project
from warpvet.fork_server import shared_fork_server
from warpvet.mcp.tools import Tools
from warpvet.options import Options


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "problems", nargs="+", type=Path, metavar="PROBLEM", help="that the agent may write kernels for"
    )
    parser.add_argument("--kernels", type=Path, metavar="DIR", help="let it name kernels in this folder by their paths")
    parser.add_argument("--unconfined", action="store_true", help="run even where kernels cannot be confined")
    add_judging_flags(parser)
    add_time_flag(parser)


def _serve(arguments: argparse.Namespace) -> NoReturn:
    options = Options.of(with_project(given_options(arguments)))
    tools = Tools(arguments.problems, arguments.kernels, options)
    if importlib.util.find_spec("mcp") is None:
        raise UsageError("the MCP server needs the package mcp, which the extra warpvet[mcp] installs")
    sandbox.require(arguments.unconfined)
    # The workers import PyTorch while the agent is still thinking.
    shared_fork_server()
    from warpvet.mcp.server import make_server

    for number in (signal.SIGINT, signal.SIGTERM):
        # Threads cannot be interrupted in a check. Nothing needs tidying: workers end with this process.
        signal.signal(number, lambda number, frame: os._exit(128 + number))
    make_server(tools, warpvet.__version__).run("stdio")
    sys.exit(PASSED)


MCP = Command("mcp", "let a coding agent check its kernels, over stdio", _add_arguments, _serve, "serve")
