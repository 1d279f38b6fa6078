"""The two files in which a contract can be declared: the problem, and the project's pyproject.toml."""

import ast
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from warpvet import _native
from warpvet._native import UsageError
from warpvet.contract.words import Contract, read_words
from warpvet.protocol.messages import PolicyNames
from warpvet.source import text_of

_NAME = "CONTRACT"


def project_defaults() -> Contract:
    """The nearest [tool.warpvet] from the working folder upwards. A kernel's own folder is never looked in."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        path = folder / "pyproject.toml"
        try:
            text = text_of(path.read_bytes())
            table = tomllib.loads(text).get("tool", {}).get("warpvet") if "warpvet" in text else None
        except OSError:
            continue
        except (tomllib.TOMLDecodeError, AttributeError) as error:
            raise UsageError(f"cannot read {path}: {error}") from None
        if table is not None:
            return _read(table, f"[tool.warpvet] in {path}")
    return {}


def declared_in(problem: str) -> Contract:
    """The problem is not run for this, since it is foreign code and this process is not sandboxed."""
    if _NAME not in problem:
        return {}
    try:
        statements = ast.parse(problem).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}  # The oracle says what is wrong with it.
    found = [one for one in statements if not isinstance(one, ast.FunctionDef | ast.ClassDef) and _sets_contract(one)]
    if not found:
        return {}
    place = f"{_NAME} on line {found[-1].lineno} of the problem"
    try:
        match found:
            case [ast.Assign(targets=[ast.Name()], value=value) | ast.AnnAssign(value=ast.expr() as value)]:
                given = _literal(value)
            case _:
                raise ValueError
    except (ValueError, TypeError, RecursionError):
        raise UsageError(f"{place} must be set once, to a dictionary of plain values") from None
    return _read(given, place)


def _sets_contract(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Name) and node.id == _NAME for node in ast.walk(statement))


def _literal(node: ast.expr) -> Any:
    match node:
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords):
            return {keyword.arg: _literal(keyword.value) for keyword in keywords}
        case ast.Dict(keys=keys, values=values):
            return {key and _literal(key): _literal(value) for key, value in zip(keys, values, strict=True)}
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_literal(item) for item in items]
        case ast.Attribute(value=ast.Name(id="torch"), attr=dtype):
            return dtype
    return ast.literal_eval(node)


def _read(given: Any, place: str) -> Contract:
    if not isinstance(given, Mapping):
        raise UsageError(f"{place} must be a dictionary, not {type(given).__name__}")
    try:
        contract = read_words({str(word).replace("-", "_"): value for word, value in given.items()})
        _native.validate_policy(PolicyNames(skip=contract.get("skip", []), accept=contract.get("accept", {})))
        return contract
    except UsageError as error:
        raise UsageError(f"{place}: {error}") from None


def with_project(options: dict[str, Any]) -> dict[str, Any]:
    """For a new check. A replay keeps the contract that it was stored with."""
    return options | {"project": project_defaults()}
