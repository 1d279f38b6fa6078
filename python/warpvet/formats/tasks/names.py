"""Names and values from a task's files that are written into Python source."""

import keyword
from typing import Annotated, Any

import pydantic

# The written problem uses these itself.
_TAKEN = {"self", "torch", "task", "drawing", "Model", "get_inputs", "get_init_inputs"}


def is_free_name(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name) and name not in _TAKEN


def _name(name: str) -> str:
    if not is_free_name(name):
        raise ValueError(f"{name!r:.60} cannot be the name of a Python variable here")
    return name


def plain(value: Any, depth: int = 0) -> Any:
    if isinstance(value, list | tuple) and depth < 2 and len(value) <= 256:
        return type(value)(plain(item, depth + 1) for item in value)
    if value is None or isinstance(value, str) or (isinstance(value, int | float) and abs(value) < 1e300):
        return value
    raise ValueError("it must be a finite number, a word, or a list of those")


Name = Annotated[str, pydantic.AfterValidator(_name)]
Plain = Annotated[Any, pydantic.AfterValidator(plain)]
# The arguments of one test or benchmark.
Case = dict[Name, Plain]
