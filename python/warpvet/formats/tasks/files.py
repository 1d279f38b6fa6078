"""Reads a task's files in the judge's process. They are untrusted, and none of them is run."""

import ast
import json
import os
import warnings
from pathlib import Path
from typing import Any, TypeVar

import pydantic

from warpvet._native import UsageError
from warpvet.source import text_of

_Shape = TypeVar("_Shape")


def malformed(file: str | Path, field: str, fault: str) -> UsageError:
    return UsageError(f"{file}: {field}: {fault}")


def file_within(folder: Path, name: str, top: Path, named_in: str | Path, field: str) -> Path:
    """What a task names is shown to its code, so it may name nothing outside `top`, by a link either."""
    path = Path(os.path.realpath(folder / name.replace("\0", "")))
    if not path.is_relative_to(os.path.realpath(top)):
        raise malformed(named_in, field, f"{name} lies outside {top}")
    if not os.path.isfile(path):
        raise malformed(named_in, field, f"there is no file {name}")
    return path


def read_bytes(path: Path, most_mib: int = 1) -> bytes:
    try:
        if not path.is_file():
            raise UsageError(f"cannot read {path}: there is no such file")
        with open(path, "rb") as file:
            content = file.read((most_mib << 20) + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > most_mib << 20:
        raise UsageError(f"{path} is over the limit of {most_mib} MiB")
    return content


def read_file(path: Path, most_mib: int = 1) -> str:
    return text_of(read_bytes(path, most_mib))


def parse_json(text: str, file: str | Path) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file}: it is not JSON: {error}") from None


def parse_python(text: str, file: str | Path) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise UsageError(f"{file}: it is not Python: {error}") from None


def functions_in(scope: ast.Module | ast.ClassDef) -> dict[str, ast.FunctionDef]:
    return {node.name: node for node in scope.body if isinstance(node, ast.FunctionDef)}


def validated(shape: type[_Shape], given: Any, file: str | Path) -> _Shape:
    if given is None:
        raise UsageError(f"{file}: it is empty")
    if not isinstance(given, dict):
        raise UsageError(f"{file}: it must hold named fields, and not a {type(given).__name__}")
    try:
        return pydantic.TypeAdapter(shape).validate_python(given)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        fault = first["msg"].removeprefix("Value error, ")
        raise malformed(file, ".".join(map(str, first["loc"])), fault[0].lower() + fault[1:]) from None
