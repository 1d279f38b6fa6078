"""The definition of a kernel in JSON, as FlashInfer-Bench and SOL-ExecBench both write it, and its workloads."""

import ast
import dataclasses
import graphlib
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from warpvet._native import UsageError
from warpvet.formats.tasks.files import functions_in, malformed, parse_json, parse_python, read_file, validated
from warpvet.formats.tasks.names import Name
from warpvet.source import Source

_Size = Annotated[int, pydantic.Field(ge=0, lt=2**56)]
_DType = Literal[
    "float64",
    "float32",
    "float16",
    "bfloat16",
    "float8_e4m3fn",
    "float8_e5m2",
    "float4_e2m1",
    "float4_e2m1fn_x2",
    "int64",
    "int32",
    "int16",
    "int8",
    "bool",
]


@dataclasses.dataclass
class Axis:
    type: Literal["const", "var", "expr"]
    value: _Size | None = None
    expression: str | None = None


@dataclasses.dataclass
class Operand:
    # None for a Python number.
    shape: list[str | _Size] | None
    dtype: _DType

    @property
    def is_packed(self) -> bool:
        return self.dtype.startswith("float4")


@dataclasses.dataclass
class Definition:
    name: str
    axes: dict[Name, Axis]
    inputs: dict[Name, Operand]
    outputs: dict[Name, Operand]
    reference: str
    op_type: str | None = None
    constraints: list[str] | None = None
    custom_inputs_entrypoint: str | None = None

    def axes_of(self, kind: str) -> list[str]:
        return [name for name, axis in self.axes.items() if axis.type == kind]


@dataclasses.dataclass
class Origin:
    """Where a workload takes one input from."""

    type: Literal["random", "scalar", "safetensors", "custom"]
    value: Annotated[Any, pydantic.AfterValidator(lambda value: _number(value))] = None
    path: str | None = None
    tensor_key: str | None = None


@dataclasses.dataclass
class Workload:
    axes: dict[str, _Size]
    inputs: dict[str, Origin]


@dataclasses.dataclass
class Workloads:
    # Each by its file and line.
    listed: dict[str, Workload]
    # The paths of stored tensors start here.
    root: Path
    # SOL-ExecBench's lines are bare workloads, and FlashInfer-Bench's are traces that hold one.
    are_traces: bool


def read_definition(problem: Source, fields: Any) -> Definition:
    definition, file = validated(Definition, fields, problem.name), problem.name
    for name, axis in definition.axes.items():
        if axis.type == "const" and axis.value is None:
            raise malformed(file, f"axes.{name}.value", "a const axis needs one")
        if axis.type == "expr":
            for unknown in names_in(axis.expression, file, f"axes.{name}.expression") - definition.axes.keys():
                raise malformed(file, f"axes.{name}.expression", f"{unknown} is not an axis")
    for field in ("inputs", "outputs"):
        for name, operand in getattr(definition, field).items():
            for extent in operand.shape or ():
                if extent not in definition.axes and not (str(extent).isascii() and str(extent).isdecimal()):
                    raise malformed(file, f"{field}.{name}.shape", f"{extent} is not an axis")
    for index, constraint in enumerate(definition.constraints or ()):
        names_in(constraint, file, f"constraints.{index}")
    functions = functions_in(parse_python(definition.reference, f"{file}: reference"))
    for field, needed in (("reference", "run"), ("custom_inputs_entrypoint", definition.custom_inputs_entrypoint)):
        if needed and needed not in functions:
            raise malformed(file, field, f"the reference defines no function {needed}")
    run = functions["run"].args
    if (most := len(run.posonlyargs + run.args)) < len(definition.inputs) and not run.vararg:
        raise malformed(file, "reference", f"run takes {most} of the {len(definition.inputs)} inputs")
    return definition


def names_in(expression: str | None, file: str = "", field: str = "") -> set[str]:
    match parse_python((expression or "").strip(), f"{file}: {field}").body:
        case [ast.Expr(value=value)]:
            return {node.id for node in ast.walk(value) if isinstance(node, ast.Name)}
    raise malformed(file, field, "it must be one expression")


def in_order(formulas: dict[str, str], file: str) -> dict[str, str]:
    """Each after those that it uses."""
    try:
        order = graphlib.TopologicalSorter({name: names_in(text) for name, text in formulas.items()}).static_order()
        return {name: formulas[name] for name in order if name in formulas}
    except graphlib.CycleError as error:
        raise malformed(file, f"axes.{error.args[1][0]}.expression", "it depends on itself") from None


def read_workloads(problem: Source, definition: Definition) -> Workloads:
    if problem.folder is None:
        raise UsageError(f"{problem.name}: a definition's workloads are in another file, so give its path")
    path, root = _find_workloads(Path(problem.name), definition)
    workloads = Workloads({}, root, are_traces=False)
    for number, line in enumerate(read_file(path, most_mib=64).split("\n"), start=1):
        if not line.strip():
            continue
        place = f"{path}, line {number}"
        fields = parse_json(line.removeprefix("\ufeff"), place)
        if isinstance(fields, dict) and "workload" in fields:
            workloads.are_traces, fields = True, fields["workload"]
        workloads.listed[place] = _checked(validated(Workload, fields, place), definition, place)
    if not workloads.listed:
        raise UsageError(f"{path}: it lists no workload")
    return workloads


def _find_workloads(path: Path, definition: Definition) -> tuple[Path, Path]:
    places = [(path.with_suffix(".jsonl"), path.parent), (path.with_name("workload.jsonl"), path.parent)]
    whole = path.resolve()
    for folder in (folder for folder in whole.parents[:2] if folder.name == "definitions"):
        inside = whole.relative_to(folder).with_suffix(".jsonl")
        places.insert(0, (folder.with_name("workloads") / inside, folder.parent))
    for place in places:
        if place[0].exists():
            return place
    tried = " or ".join(str(place) for place, _ in places)
    raise UsageError(f"{path}: the workloads of {definition.name} give its sizes, and there is no {tried}")


def _checked(workload: Workload, definition: Definition, place: str) -> Workload:
    for name in (name for name in definition.axes_of("var") if name not in workload.axes):
        raise malformed(place, f"axes.{name}", "it is missing, and the definition makes it a var axis")
    for name, origin in workload.inputs.items():
        if name not in definition.inputs:
            raise malformed(place, f"inputs.{name}", "the definition has no such input")
        for field in {"scalar": ["value"], "safetensors": ["path", "tensor_key"]}.get(origin.type, []):
            if getattr(origin, field) is None:
                raise malformed(place, f"inputs.{name}.{field}", f"an input of the type {origin.type} needs one")
        if origin.type == "custom" and not definition.custom_inputs_entrypoint:
            raise malformed(place, f"inputs.{name}.type", "the definition has no custom_inputs_entrypoint")
    return workload


def _number(value: Any) -> Any:
    if value is not None and not isinstance(value, int | float):
        raise ValueError("it must be a number, true or false")
    return value
