"""A problem or a kernel, as the judge hands it to a worker."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from warpvet.sandbox.modules import names_in
from warpvet.source import Source


@dataclasses.dataclass
class Program:
    # Its source, or its pickles. Only the worker looks inside.
    contents: dict[str, Any]
    # Where its own imports are looked for, and the names that it may look for there.
    search_path: list[str] = dataclasses.field(default_factory=list)
    names: set[str] = dataclasses.field(default_factory=set)
    # Other files that it is made of.
    needs: set[str] = dataclasses.field(default_factory=set)
    # The file that its source came from.
    file: Path | None = None


def program_of(source: Source) -> Program:
    program = Program({"source": source.text}, names=names_in(source.text))
    if source.folder:
        program.search_path, program.file = [source.folder], Path(source.folder, os.path.basename(source.name))
    return program
