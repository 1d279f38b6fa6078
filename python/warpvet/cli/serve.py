"""`warpvet serve`."""

import argparse
from typing import NoReturn

from warpvet.cli.command import Command, say
from warpvet.cli.flags import add_judging_flags, add_scheduler_flags, count, given_options
from warpvet.contract import with_project
from warpvet.serve.access import TOKEN_VARIABLE


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help=f"any but loopback needs {TOKEN_VARIABLE} to be set")
    parser.add_argument("--port", type=int, default=10907, help="0 takes a free one (default 10907)")
    parser.add_argument("--queue", type=count, default=256, metavar="N", help="unfinished tasks held (default 256)")
    parser.add_argument("--by-level", action="store_true", help="let graded_reward rise with the level that holds")
    add_scheduler_flags(parser)
    add_judging_flags(parser)


def _serve(arguments: argparse.Namespace) -> NoReturn:
    from warpvet.serve.server import serve

    serve(
        with_project(given_options(arguments)),
        host=arguments.host,
        port=arguments.port,
        jobs=arguments.jobs,
        ray=arguments.ray,
        capacity=arguments.queue,
        unconfined=arguments.unconfined,
        by_level=arguments.by_level,
        say=say,
    )


SERVE = Command("serve", "answer KernelGYM's routes over HTTP", _add_arguments, _serve, "serve")
