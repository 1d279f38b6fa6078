"""What a subcommand must provide, and how it writes to the terminal."""

import argparse
import dataclasses
import os
import sys
from collections.abc import Callable

PASSED, FAILED, BAD_USAGE, INCONCLUSIVE = 0, 1, 2, 3


@dataclasses.dataclass(frozen=True)
class Command:
    name: str
    summary: str
    add_arguments: Callable[[argparse.ArgumentParser], object]
    # Returns the text for stdout, and the exit code.
    run: Callable[[argparse.Namespace], tuple[str, int]]
    # It completes "could not ...", after an error that nothing expected.
    verb: str


def say(text: str) -> None:
    try:
        sys.stdout.buffer.writelines(part.encode(sys.stdout.encoding, "backslashreplace") for part in (text, "\n"))
        sys.stdout.flush()
    except BrokenPipeError:
        # Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
