"""Writes a task out as a problem in the judge's own format, and reads back what its solutions need."""

import ast
import dataclasses
import importlib.resources
import textwrap
from typing import Any

from warpvet._native import UsageError
from warpvet.contract import Contract
from warpvet.formats.tasks.files import parse_python, validated
from warpvet.formats.tasks.recognising import WRITTEN_MARK
from warpvet.source import TASK_PACKAGE, Source, is_too_long

# Triton reads a kernel's source back from its file, so modules are written to the worker's own folder.
_UNPACK = """\
def unpack(package, files):
    import importlib, pathlib, sys
    folder = pathlib.Path(package).absolute()
    for name, text in files.items():
        if not (folder / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
    sys.path[:0] = [str(one) for one in (folder, folder.parent) if str(one) not in sys.path]
    importlib.invalidate_caches()
    return folder
"""


@dataclasses.dataclass
class Interface:
    """How a solution is called."""

    # The function that a plain file of Python or CUDA must have.
    entry: str
    # Source that defines ModelNew, which calls the solution as `_solution`.
    model: str
    # The same for a solution that is given its outputs to fill, if the format has such.
    filling_model: str = ""
    inputs: int = 0
    cuda_flags: list[str] = dataclasses.field(default_factory=list)
    # The name by which a solution in JSON must know the task.
    name: str = ""


@dataclasses.dataclass
class Task:
    # The task's own modules. A solution may import them too.
    files: dict[str, str]
    # The one of them that `body` knows as `task`.
    module: str
    # The stated sizes and other arguments, which `body` reads as globals.
    case: dict[str, Any]
    # Source that defines Model and get_inputs.
    body: str
    contract: Contract
    interface: Interface


def write_problem(task: Task, origin: Source) -> Source:
    # Each of these benchmarks calls a solution with dense tensors of one dtype, and a kernel owes no more.
    contract = {"dtypes": "stated", "layouts": "dense"} | {word: one for word, one in task.contract.items() if one}
    drawing = importlib.resources.files(__package__).joinpath("drawing.py").read_text()
    parts = [
        WRITTEN_MARK,
        "import torch",
        f"CONTRACT = {contract!r}",
        f"INTERFACE = {dataclasses.asdict(task.interface)!r}",
        f"FILES = {task.files!r}",
        _UNPACK,
        f"unpack({TASK_PACKAGE!r}, FILES | {{'warpvet_drawing.py': {drawing!r}}})",
        f"import warpvet_drawing as drawing\nimport {task.module} as task",
        "\n".join(f"{name} = {value!r}" for name, value in task.case.items()),
        task.body.strip(),
    ]
    if is_too_long(text := "\n\n".join(parts) + "\n"):
        raise UsageError(f"{origin.name} and the files that it names are over the limit of 1 MiB of source")
    return Source(origin.name, text)


def read_interface(problem: Source) -> tuple[Interface, dict[str, str]]:
    """With the task's files."""
    literals = _literals(problem)
    return validated(Interface, literals.get("INTERFACE"), problem.name), files_of(problem)


def files_of(problem: Source) -> dict[str, str]:
    return validated(dict[str, str], _literals(problem).get("FILES"), problem.name)


def unpacking(package: str, files: dict[str, str]) -> str:
    """An expression on one line that makes these files importable, and gives their folder."""
    return f"(exec({_UNPACK!r}, _scope := {{}}), _scope['unpack']({package!r}, {files!r}))[1]"


def model_class(name: str, parameters: list[str], body: str) -> str:
    """These benchmarks ask for no gradients."""
    return (
        f"class {name}(torch.nn.Module):\n    @torch.no_grad()\n    def forward(self, {', '.join(parameters)}):\n"
        f"{textwrap.indent(body, ' ' * 8)}\n"
    )


def keywords(names: Any) -> str:
    return ", ".join(f"{name}={name}" for name in names)


def _literals(problem: Source) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for statement in parse_python(problem.text, problem.name).body:
        match statement:
            case ast.Assign(targets=[ast.Name(id="INTERFACE" | "FILES" as name)], value=value):
                try:
                    found[name] = ast.literal_eval(value)
                except (ValueError, TypeError, RecursionError):
                    raise UsageError(f"{problem.name}: {name}: it must be a dictionary of plain values") from None
    return found
