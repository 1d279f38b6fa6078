"""A problem or a kernel, as the judge hands it to a worker."""

import dataclasses
import os
from pathlib import Path

from warpvet.protocol.messages import Code
from warpvet.sandbox.modules import names_in
from warpvet.source import Source


@dataclasses.dataclass
class Program:
    code: Code = dataclasses.field(default_factory=Code)
    # The names that it may look for on its search path.
    names: set[str] = dataclasses.field(default_factory=set)
    # Other files that it is made of.
    needs: set[str] = dataclasses.field(default_factory=set)
    # The file that its source came from.
    file: Path | None = None


def program_of(source: Source) -> Program:
    program = Program(Code(source=source.text), names=names_in(source.text))
    if source.folder:
        program.code.search_path, program.file = [source.folder], Path(source.folder, os.path.basename(source.name))
    return program


def is_test_module(module: str | None) -> bool:
    """pytest loads a test file in its own way, and a worker may not be able to."""
    return (module or "").rpartition(".")[2].startswith(("test_", "conftest"))
