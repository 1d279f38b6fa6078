"""Runs every member on one back end against fp64, in a child that may hang or crash, and remembers a pass."""

import contextlib
import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

from warpvet import _recurrence
from warpvet.options import Options
from warpvet.report.escape import escape

_CHILD = [sys.executable, "-P", "-m", "warpvet.ops._trial"]


def selftest(options: Options, show: Callable[[str], None]) -> tuple[str, int]:
    """Shows each case as it ends, and gives the last line and the exit code."""
    device: dict[str, Any] = {}
    case, ending, wrong = "", "", 0
    with contextlib.closing(_messages([options.device, options.arch or ""], options.timeout)) as messages:
        for message in messages:
            if "backend" in message:
                device = message
                show(f"back end {device['backend']}" + (f", on {device['card'][1]}" if device["card"] else ""))
            elif "case" in message:
                case = message["case"]
            elif "error" in message:
                wrong += bool(message["fault"])
                figures = f"{message['error']:8.1e} in {message['tensor']:14} {1000 * message['seconds']:9.1f} ms"
                show(f"{case:66} {figures}  {message['fault'] or 'ok'}")
            elif "ending" in message:
                ending = escape(message["ending"])
    # A full GPU says nothing of the kernels, so an earlier pass stands.
    if not device or (not wrong and "out of memory" in ending):
        return f"COULD NOT RUN  {ending}", 3
    failure = f"{case}: {ending}" if ending else f"{wrong} wrong" if wrong else ""
    verdict, code = (f"FAILED  {failure}", 1) if failure else ("PASSED", 0)
    if device["card"]:
        try:
            _remember(device["card"], not failure)
        except OSError as error:
            return f"{verdict}, but that could not be remembered: {error}", code or 3
    return verdict, code


def _remember(card: tuple[int, str], passed: bool) -> None:
    name = _recurrence.approval_file(*card)
    if not name:
        raise OSError("neither XDG_CACHE_HOME nor HOME is set")
    if passed:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{card[1]}\n")
    else:
        Path(name).unlink(missing_ok=True)


def _messages(arguments: list[str], deadline: float) -> Generator[dict[str, Any], None, None]:
    """What the child says. If it does not finish, the last has its `ending`."""
    is_late = threading.Event()
    with (
        tempfile.TemporaryFile("w+", errors="replace") as errors,
        subprocess.Popen([*_CHILD, *arguments], stdout=subprocess.PIPE, stderr=errors, errors="replace") as child,
    ):

        def stop() -> None:
            is_late.set()
            child.kill()

        timer = threading.Timer(deadline, stop)
        timer.start()
        try:
            for line in child.stdout or ():
                if line.startswith('{"finished"'):
                    return
                if line.startswith('{"') and line.endswith("}\n"):
                    yield json.loads(line)
            status = child.wait()
        finally:
            timer.cancel()
            child.kill()
        errors.seek(0)
        last_words = errors.read().strip().splitlines()[-1:] or [f"it ended with status {status}"]
        yield {"ending": f"no result within {deadline:g} s" if is_late.is_set() else last_words[0]}
