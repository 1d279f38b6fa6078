"""A corpus as one of KernelBench's run folders."""

import functools
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from warpvet._native import UsageError
from warpvet.formats.corpora.rows import BadRow, Corpus, CorpusFormat, Row, source_text, storable
from warpvet.source import MOST_SOURCE_BYTES

KERNEL_NAME = re.compile(r"level_([0-9]+)_problem_([0-9]+)_sample_([0-9]+)_kernel\.py")
_PATTERN = "level_L_problem_P_sample_S_kernel.py"


def _read_rows(corpus: Corpus) -> Iterator[Row]:
    folder, problems = corpus.path, corpus.problems
    if problems is None:
        raise UsageError(f"{folder} is a run folder, so --problems must name the folder of its problems")
    if not problems.is_dir():
        raise UsageError(f"--problems must be a folder, and {problems} is not one")
    names = [path.name for path in folder.iterdir() if path.name.endswith("_kernel.py") and path.name[0] != "."]
    numbers = {name: tuple(map(int, match.groups())) for name in names if (match := KERNEL_NAME.fullmatch(name))}
    if not numbers:
        raise UsageError(f"{folder} holds no file named {_PATTERN}")
    verdicts = _read_verdicts(folder / "eval_results.json", {level for level, _, _ in numbers.values()}, corpus.warn)
    read_problem = functools.cache(lambda level, number: _read(_find_problem(problems, level, number), "problem"))
    for name in sorted(names, key=lambda name: (numbers.get(name, ()), name)):
        # Every run has the same file names.
        row = storable(f"{folder.resolve().name}/{name}")
        accepted = verdicts.get(numbers.get(name, ())[1:])
        try:
            if name not in numbers:
                raise BadRow(f"its name is not of the form {_PATTERN}")
            yield Row(row, read_problem(*numbers[name][:2]), _read(folder / name, "kernel"), accepted)
        except BadRow as error:
            yield error.as_row(row, accepted)


def _find_problem(problems: Path, level: int, number: int) -> Path:
    places = [problems / f"level{level}", problems / "KernelBench" / f"level{level}"]
    if not re.fullmatch(r"level[0-9]+", problems.resolve().name) or problems.resolve().name == f"level{level}":
        places.append(problems)
    for place in places:
        found = sorted(path for path in place.glob("*.py") if re.match(rf"0*{number}[_.]", path.name))
        if len(found) > 1:
            raise BadRow(f"problem {number} of level {level} may be {found[0].name} or {found[1].name}")
        if found:
            return found[0]
    raise BadRow(f"its problem is missing: there is no level{level}/{number}_*.py under --problems")


def _read(path: Path, role: str) -> str:
    try:
        if path.exists() and not path.is_file():
            raise BadRow(f"the {role} {path.name} is not a file")
        with open(path, "rb") as file:
            return source_text(file.read(MOST_SOURCE_BYTES + 1), role)
    except OSError as error:
        raise BadRow(f"cannot read the {role} {path.name}: {error.strerror}") from None


def _read_verdicts(path: Path, levels: set[int], warn: Callable[[str], None]) -> dict[tuple[int, ...], bool]:
    """KernelBench's own verdicts, by the numbers of the problem and the sample."""
    if not path.exists():
        return {}
    try:
        if len(levels) > 1:
            raise ValueError("it does not say which of the folder's levels it is about")
        verdicts: dict[tuple[int, ...], bool] = {}
        for problem, samples in json.loads(path.read_bytes()).items():
            # Early versions kept one sample, and no list.
            for sample in samples if isinstance(samples, list) else [samples]:
                if not isinstance(sample["correctness"], bool):
                    raise ValueError(f"the correctness of problem {problem} is neither true nor false")
                verdicts[int(problem), int(sample.get("sample_id", 0))] = sample["correctness"]
        return verdicts
    except KeyError as error:
        warn(f"{path} is ignored: a sample has no {error}")
    except (OSError, ValueError, TypeError, AttributeError, RecursionError) as error:
        warn(f"{path} is ignored: {error}")
    return {}


RUN_FOLDER = CorpusFormat(recognises=Path.is_dir, read=_read_rows, takes_problems=True)
