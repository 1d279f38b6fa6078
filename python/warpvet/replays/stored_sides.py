"""A problem or a kernel, as a replay file holds it. A pickle is only ever passed on to a worker."""

import base64
import sys
from typing import Any

from warpvet.replays.reach import Reach, portable, relative
from warpvet.sandbox.modules import names_in
from warpvet.sides import Definition, Side
from warpvet.source import Source

_PYTHON = "{}.{}".format(*sys.version_info)
_PICKLES = ("callable", "examples")


class OtherPython(Exception):
    """A pickle holds the bytecode of another version of Python."""


def store_side(side: Side) -> dict[str, Any]:
    code = side.program.code
    if code.source is not None:
        return {"name": side.source.name, "text": side.source.text, "folder": side.source.folder}
    pickles = {name: getattr(code, name) for name in _PICKLES if getattr(code, name) is not None}
    return {
        "name": side.source.name,
        "definition": side.definition and side.definition._replace(file=relative(side.definition.file)),
        # A function that is pickled whole is bytecode, which differs between versions.
        "python": _PYTHON if any(b"CodeType" in data for data in pickles.values()) else None,
        "search_path": portable(code.search_path),
        "modules": sorted(side.program.names - sys.stdlib_module_names),
        "files": portable(sorted(path for path in side.program.needs if path not in code.search_path)),
        **{name: base64.b64encode(data).decode() for name, data in pickles.items()},
    }


def load_side(stored: dict[str, Any], reach: Reach, is_problem: bool) -> Side:
    """Raises KeyError, TypeError or ValueError if it is malformed."""
    if "callable" not in stored:
        name, text, folder = _texts([stored["name"], stored["text"], stored.get("folder") or ""])
        return Side.of(Source(name, text, reach.folder(folder or None, names_in(text))))
    if stored["python"] not in (None, _PYTHON):
        raise OtherPython(f"it holds functions of Python {stored['python']!s:.20}, and this is {_PYTHON}")
    program = reach.program(_texts(stored["search_path"]), set(_texts(stored["modules"])), _texts(stored["files"]))
    for part in _PICKLES if is_problem else _PICKLES[:1]:
        setattr(program.code, part, base64.b64decode(stored[part], validate=True))
    return Side(program, Source(_texts([stored["name"]])[0], ""), _definition(stored["definition"]))


def _definition(stored: Any) -> Definition | None:
    match stored:
        case None:
            return None
        case [str(file), int(line), str() | None as source_line] if line > 0:
            return Definition(file, line, source_line)
    raise ValueError("a definition is not a file, a line and its text")


def _texts(stored: Any) -> list[str]:
    if not isinstance(stored, list) or not all(isinstance(one, str) for one in stored):
        raise ValueError("a source, a name or a path is not text")
    return stored
