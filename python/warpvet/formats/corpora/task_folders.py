"""A corpus as a benchmark's own tree of tasks. Each solution that is found in it is paired with its task."""

import contextlib
import functools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from warpvet import formats
from warpvet._native import UsageError
from warpvet.formats.corpora.rows import BadRow, BadText, Corpus, CorpusFormat, Row, source_text, storable
from warpvet.formats.corpora.run_folder import KERNEL_NAME
from warpvet.formats.tasks.recognising import defines
from warpvet.source import Source, read_text

_TASK_FILES = {*formats.TASK_FILES, "func_backward.py"}
_BINDING = re.compile(r'\.\s*def\s*\(\s*"(forward|backward)"')
# GPU MODE sorts its sample solutions into these folders.
_VERDICTS = {"correct": True, "wrong": False}


def _files_under(top: Path) -> Iterator[Path]:
    for folder, children, files in os.walk(top):
        children[:] = sorted(name for name in children if not name.startswith((".", "__")))
        yield from (Path(folder, name) for name in sorted(files) if not name.startswith("."))


def _is_task(path: Path) -> bool:
    return path.name in _TASK_FILES or (path.suffix == ".json" and "definitions" in path.resolve().parts[-3:-1])


def _recognises(path: Path) -> bool:
    if not path.is_dir() or any(KERNEL_NAME.fullmatch(name) for name in os.listdir(path)):
        return False
    return any(_is_task(file) or _task_wanted_by(file) for file in _files_under(path))


def _task_wanted_by(path: Path) -> str | None:
    """If the file is a solution, the name of its task's file. For one in JSON, that is the name of its definition."""
    if path.suffix not in (".py", ".cu", ".json") or path.name.startswith("template") or not path.is_file():
        return None
    try:
        text = read_text(path, "kernel").text
    except UsageError:
        return None
    if path.suffix == ".py":
        return "task.yml" if defines(text, "custom_kernel") and path.name != "reference.py" else None
    if path.suffix == ".cu":
        return f"func_{binding[1]}.py" if (binding := _BINDING.search(text)) else None
    if '"entry_point"' not in text and not path.name.startswith("solution"):
        return None
    with contextlib.suppress(ValueError, RecursionError, KeyError, TypeError):
        return f"{json.loads(text, strict=False)['definition']}.json"
    return "definition.json"


def _find_task(solution: Path, wanted: str, tasks: list[Path]) -> Path:
    """The nearest above it. Else the one that is called as it says, or whose folders are called as its own are."""
    above, names = solution.absolute().parents, {wanted, "definition.json"} if wanted.endswith(".json") else {wanted}
    if near := [task for task in tasks if task.name in names and task.absolute().parent in above]:
        return max(near, key=lambda task: len(task.parts))
    fitting = [task for task in tasks if task.name == wanted and task.name not in _TASK_FILES]
    fitting += [task for task in tasks if task.name in names and f"{task.absolute().parent.name}.json" == wanted]
    fitting = fitting or [
        task for task in tasks if task.name in names and task.absolute().parent.name in solution.parts
    ]
    if len(fitting) > 1:
        fitting = [task for task in fitting if task.absolute().parent.parent.name in solution.parts] or fitting
    if len(fitting) > 1:
        raise BadText(f"its task may be {fitting[0]} or {fitting[1]}")
    if not fitting:
        raise BadText(f"its task is missing: no {wanted} belongs to it, here or under --problems")
    return fitting[0]


def _read_rows(corpus: Corpus) -> Iterator[Row]:
    if corpus.problems is not None and not corpus.problems.is_dir():
        raise UsageError(f"--problems must be a folder, and {corpus.problems} is not one")
    files = list(_files_under(corpus.path))
    others = _files_under(corpus.problems) if corpus.problems else ()
    tasks = list({file.resolve(): file for file in [*others, *files] if _is_task(file)}.values())
    write_out = functools.cache(lambda task: formats.convert(read_text(task, "problem"), Source("", "")).problem)
    solutions = {file: wanted for file in files if (wanted := _task_wanted_by(file))}
    # A solution in JSON may have its own sources beside it.
    packaged = {file.parent for file in solutions if file.suffix == ".json"}
    solutions = {file: one for file, one in solutions.items() if file.suffix == ".json" or file.parent not in packaged}
    if not solutions:
        raise UsageError(f"{corpus.path} holds tasks, and no solution to any of them")
    for file, wanted in solutions.items():
        name = storable(f"{corpus.path.resolve().name}/{file.relative_to(corpus.path)}")
        accepted = _VERDICTS.get(file.parent.name)
        try:
            problem, kernel = write_out(_find_task(file, wanted, tasks)), read_text(file, "kernel")
            # The row must stand alone, and a solution that cannot be read should say so now.
            yield Row(name, problem.text, source_text(formats.convert(problem, kernel).kernel.text, "kernel"), accepted)
        except BadRow as error:
            yield error.as_row(name, accepted)
        except UsageError as error:
            yield Row(name, accepted=accepted, cause=storable(str(error)))


TASK_FOLDERS = CorpusFormat(recognises=_recognises, read=_read_rows, takes_problems=True)
