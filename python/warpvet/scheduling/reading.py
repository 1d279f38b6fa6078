"""Finds the code in a task's texts without holding up the other threads of the process.

Python's parser keeps the interpreter's lock while it runs. For a long text that would stall every request to the
server, so a child process reads it: this module, run as a program.
"""

import os
import pickle
import subprocess
import sys

from warpvet import formats
from warpvet._native import UsageError
from warpvet.formats.problem_format import Pair
from warpvet.scheduling.task import Task
from warpvet.source import Source, extract_code

_LONG_TEXT = 1 << 16


def read_pair(task: Task, time_limit: float | None) -> Pair:
    texts = (task.problem, task.kernel, task.entry_point)
    if len(task.problem) + len(task.kernel) < _LONG_TEXT:
        return _read(*texts)
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=pickle.dumps(texts),
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            capture_output=True,
            timeout=time_limit,
            check=True,
        )
    except subprocess.TimeoutExpired:
        # No time is left for judging either, so the judge will report that.
        return _read("", "", "Model")
    pair: Pair = pickle.loads(child.stdout)
    return pair


def _read(problem: str, kernel: str, entry: str) -> Pair:
    if entry != "Model":
        # The judge looks for Model and ModelNew.
        problem = f"{extract_code(problem, entry)}\nclass Model({entry}): pass\n"
        kernel = f"{extract_code(kernel, entry)}\nclass ModelNew({entry}New): pass\n"
    try:
        return formats.convert(Source("<problem>", problem), Source("<kernel>", kernel))
    except UsageError as error:
        # One malformed problem must not stop the others, so it is judged as a broken one that gives this reason.
        return Pair(Source("<problem>", f"raise ValueError({str(error)!r})"), Source("<kernel>", ""))


if __name__ == "__main__":
    pickle.dump(_read(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
