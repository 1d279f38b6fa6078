"""Decides which of the paths in a replay file count. It may come from anyone, so it grants nothing by itself."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from warpvet.programs import Program
from warpvet.sandbox.installation import holds_installed_packages
from warpvet.sandbox.modules import modules_named

_CODE = (".py", ".so")


class Reach:
    """Code may come from under the working folder, or from where the user has said. No other kind of file may."""

    def __init__(self, allowed: Iterable[str], written_from: Path) -> None:
        self._written_from = written_from
        self._roots = [Path(os.path.realpath(path)) for path in [*allowed, *filter(_is_a_projects, [os.curdir])]]
        # What the file named, and could have used, but was not given.
        self.withheld: set[str] = set()

    def folder(self, stored: str | None, names: set[str]) -> str | None:
        """For code that uses these names."""
        if stored is None:
            return None
        folder = Path(os.path.realpath(stored))
        if self._holds(folder):
            return str(folder)
        if modules_named(names, [folder], ()):
            self.withheld.add(str(folder))
        return None

    def program(self, search_path: list[str], names: set[str], files: list[str]) -> Program:
        """That of a callable. It also has this process's own search path, as a caller of assert_conforms would."""
        own = [os.path.abspath(path) for path in sys.path if _is_a_projects(path)]
        stored = (self.folder(path, names) for path in self._from_both(search_path) if os.path.abspath(path) not in own)
        program = Program(names=names, needs={path for path in own if holds_installed_packages(Path(path))})
        program.code.search_path = [*filter(None, stored), *own]
        for file in (Path(os.path.realpath(path)) for path in self._from_both(files)):
            if file.suffix in _CODE and os.path.isfile(file) and self._holds(file):
                program.needs.add(str(file))
            elif file.suffix == ".so" and os.path.isfile(file):
                # A function is imported or is in the pickle, so it runs without its file. A built extension does not.
                self.withheld.add(str(file))
        return program

    def _from_both(self, paths: list[str]) -> list[str]:
        """A relative path is to the folder that the file was written from, unless it has been moved to another."""
        return list(
            dict.fromkeys(os.path.abspath(base / path) for base in (self._written_from, Path.cwd()) for path in paths)
        )

    def _holds(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._roots))


def _is_a_projects(folder: str) -> bool:
    """One that holds the user's home is not."""
    return not Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(os.path.realpath(folder))


def portable(paths: Iterable[str]) -> list[str]:
    """Leaves out those of Python's own installation, since whoever replays has one too."""
    libraries = {Path(prefix, sys.platlibdir) for prefix in (sys.prefix, sys.base_prefix)}
    return [relative(path) for path in paths if libraries.isdisjoint(Path(path).parents)]


def relative(path: str) -> str:
    """To the working folder, if it lies there, so that a file from CI replays in another checkout."""
    return os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else path
