"""Finds the modules beside a file that it uses, so that its neighbours and the folder's other files stay hidden."""

import functools
import itertools
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

_PYTHON = (".py", ".so")
_NATIVE = (".cu", ".cuh", ".ptx", ".cubin", ".c", ".cc", ".cpp", ".h", ".hpp", ".so")
_IMPORT = re.compile(r"\b(?:from|import)[ \t]+([\w. \t,]+)")
_QUOTED = re.compile(r"""["']([\w./-]+)(?=["'])""")
# A folder that is no package may be anything, such as a data set, so the search of one is bounded.
_MOST_ENTRIES = 5000
_MOST_BYTES_READ = 1 << 20


def imports_in(source: str) -> set[str]:
    imported = (item.split() for line in _IMPORT.findall(source) for item in line.split(","))
    return {words[0].partition(".")[0] for words in imported if words}


def names_in(source: str) -> set[str]:
    """All that the text may mean as a module, a folder or a source file. Too many cost little, and too few fail it."""
    names = imports_in(source)
    for quoted in _QUOTED.findall(source):
        if "/" not in quoted and not quoted.endswith(".py"):
            names.add(quoted.partition(".")[0])
        if quoted.endswith(_NATIVE):
            *folders, file = quoted.split("/")
            names.update([file, *(f"{folder}/" for folder in folders)])
    return names - {""}


def modules_named(names: Iterable[str], folders: Collection[Path], unread: Collection[Path]) -> set[Path]:
    """The files and packages in `folders` that these names lead to, directly or through each other.

    What is `unread` leads no further: a hidden file, or a package that every worker sees anyway.
    """
    entries: dict[str, list[Path]] = {}
    for entry in itertools.chain.from_iterable(map(entries_of, folders)):
        # The last is the name of a folder in a path, which no module answers to.
        for name in {entry.name, entry.name.partition(".")[0] if entry.suffix in _PYTHON else f"{entry.name}/"}:
            entries.setdefault(name, []).append(entry)
    found: set[Path] = set()
    pending = list(names)
    while pending and entries:
        for entry in entries.pop(pending.pop(), []):
            files = [] if entry.resolve() in unread else _source_files(entry)
            found.update([entry] if os.path.isfile(entry / "__init__.py") else files)
            pending += {name for file in files if file.resolve() not in unread for name in _names_in_file(file)}
    return found


def entries_of(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def _source_files(entry: Path) -> list[Path]:
    files = itertools.islice(_walk(entry), _MOST_ENTRIES) if os.path.isdir(entry) else [entry]
    return [file for file in files if file.suffix in _PYTHON + _NATIVE and os.path.isfile(file)]


def _walk(top: Path) -> Iterator[Path]:
    for folder, children, files in os.walk(top):
        children[:] = [name for name in children if not name.startswith((".", "__pycache__"))]
        yield from (Path(folder, name) for name in [*children, *files])


def _names_in_file(file: Path) -> frozenset[str]:
    try:
        status = file.stat()
    except OSError:
        return frozenset()
    return _names_in_version(file, (status.st_ino, status.st_size, status.st_ctime_ns))


# A library's tests make many checks, and each would read all of its thousands of files twice.
@functools.lru_cache(maxsize=4 * _MOST_ENTRIES)
def _names_in_version(file: Path, version: tuple[int, ...]) -> frozenset[str]:
    return frozenset(names_in(_text(file)))


def _text(file: Path) -> str:
    try:
        with open(file, errors="replace") as opened:
            return "" if file.suffix in (".so", ".cubin") else opened.read(_MOST_BYTES_READ)
    except OSError:
        return ""
