"""The tasks of FlashInfer-Bench and SOL-ExecBench: a definition in JSON, at one of its workloads."""

import ast
import math
from pathlib import Path
from typing import Any

from warpvet._native import UsageError
from warpvet.formats.problem_format import KNOWN_FORMATS
from warpvet.formats.tasks import cases, workload_inputs
from warpvet.formats.tasks.definitions import (
    Definition,
    Workload,
    Workloads,
    in_order,
    names_in,
    read_definition,
    read_workloads,
)
from warpvet.formats.tasks.files import parse_json
from warpvet.formats.tasks.workload_inputs import dtype_of, is_kept, shape_of
from warpvet.formats.tasks.writing import Interface, Task, keywords, model_class
from warpvet.source import Source

# The simulator runs about so many elements, and cannot reduce a workload whose stored indices fix its sizes.
_MOST_FIXED_ELEMENTS = 1 << 22


def read_task(problem: Source) -> Task:
    fields = parse_json(problem.text, problem.name)
    if not isinstance(fields, dict) or not fields.keys() & {"axes", "inputs", "outputs", "reference"}:
        raise UsageError(f"{problem.name} is no problem that warpvet reads. {KNOWN_FORMATS}")
    definition = read_definition(problem, fields)
    workloads = read_workloads(problem, definition)
    place, workload = cases.chosen(problem, [*workloads.listed.items()]) or _choose(workloads, definition)
    kept = [name for name, operand in definition.inputs.items() if is_kept(workload.inputs.get(name), operand)]
    formulas = _formulas(definition, problem.name)
    sizes = {name: workload.axes[name] for name in definition.axes_of("var") if name not in formulas}
    constants = {name: definition.axes[name].value for name in definition.axes_of("const")}
    binding = _bind_axes(definition, constants | sizes, formulas)
    is_fixed = bool(kept) or binding is None
    requires = [f"{name} == {size}" for name, size in (constants | (sizes if is_fixed else {})).items() if size]
    requires += [f"{name} >= 1" for name, size in sizes.items() if size and not is_fixed]
    # A name that is both an axis and an input would be taken for the input.
    requires = [text for text in requires if text.split()[0] not in definition.inputs]

    names = list(definition.inputs)
    body = workload_inputs.STORED if kept else ""
    body += model_class("Model", names, _returning(definition, f"task.run({', '.join(names)})"))
    body += _get_inputs(definition, workloads, place, formulas)
    body += _declared_outputs(definition, formulas, Path(problem.name).name)
    binding = binding or [f"_axis_{name} = {size}" for name, size in (constants | sizes).items()]
    interface = Interface(
        entry="run",
        model=model_class("ModelNew", names, _returning(definition, f"_solution({', '.join(names)})")),
        filling_model=model_class("ModelNew", names, _filling(definition, binding, formulas, workloads.are_traces)),
        inputs=len(names),
        cuda_flags=[] if workloads.are_traces else ["-O3", "--use_fast_math"],
        name=definition.name,
    )
    files = {"definition_reference.py": definition.reference}
    return Task(
        files, "definition_reference", constants | sizes, body, {"requires": requires, "fixed": kept}, interface
    )


def _choose(workloads: Workloads, definition: Definition) -> tuple[str, Workload]:
    """The largest, since the judge reduces sizes by itself. Where it cannot, the largest that is still small."""

    def rank(item: tuple[str, Workload]) -> int:
        workload = item[1]
        sizes = {name: axis.value or 1 for name, axis in definition.axes.items()} | workload.axes
        operands = [*definition.inputs.values(), *definition.outputs.values()]
        elements = sum(math.prod(sizes.get(str(extent), 1) for extent in one.shape or ()) for one in operands)
        is_fixed = any(is_kept(workload.inputs.get(name), operand) for name, operand in definition.inputs.items())
        return -elements if is_fixed and elements > _MOST_FIXED_ELEMENTS else elements

    return max(workloads.listed.items(), key=rank)


def _formulas(definition: Definition, file: str) -> dict[str, str]:
    """The axes that follow from others: those that say so, and those that a constraint equates with others."""
    formulas = {name: (definition.axes[name].expression or "").strip() for name in definition.axes_of("expr")}
    for constraint in _constraints_on_axes(definition):
        match ast.parse(constraint, mode="eval").body:
            case ast.Compare(left=ast.Name(id=name), ops=[ast.Eq()], comparators=[other]):
                used = names_in(text := ast.unparse(other))
                if name in definition.axes_of("var") and formulas.keys().isdisjoint({name, *used}) and name not in used:
                    formulas[name] = text
    return {name: ast.unparse(ast.parse(text)) for name, text in in_order(formulas, file).items()}


def _constraints_on_axes(definition: Definition) -> list[str]:
    """The others speak of the inputs, and hold because of how those are made."""
    return [one.strip() for one in definition.constraints or () if names_in(one) <= definition.axes.keys()]


def _get_inputs(definition: Definition, workloads: Workloads, place: str, formulas: dict[str, str]) -> str:
    origins = workloads.listed[place].inputs
    lines = []
    for constraint in _constraints_on_axes(definition):
        lines.append(f"assert {ast.unparse(ast.parse(constraint))}, {f'the sizes break {constraint}'!r}")
    scalars = {name: _number(origin.value) for name, origin in origins.items() if origin.type == "scalar"}
    if any(origin.type == "custom" for origin in origins.values()):
        given = f"dict({keywords(definition.axes)}) | dict({', '.join(f'{n}={one}' for n, one in scalars.items())})"
        lines.append(f"_made = drawing.call(task.{definition.custom_inputs_entrypoint}, {given}, torch.device('cpu'))")
    made = []
    for name, operand in definition.inputs.items():
        origin = origins.get(name)
        if origin and is_kept(origin, operand):
            made.append(workload_inputs.stored(name, origin, operand, workloads.root, place))
        elif origin and origin.type == "custom":
            made.append(f"_made[{name!r}]")
        else:
            made.append(scalars.get(name) or workload_inputs.drawn(name, definition, by_name=not workloads.are_traces))
    return _function("get_inputs", formulas, [*lines, f"return [{', '.join(made)}]"])


def _declared_outputs(definition: Definition, formulas: dict[str, str], file: str) -> str:
    forms = (f"{name!r}: ({shape_of(one)}, {dtype_of(one)})" for name, one in definition.outputs.items())
    return _function("_declared_outputs", formulas, [f"return {f'{file}: outputs'!r}, {{{', '.join(forms)}}}"])


def _function(name: str, formulas: dict[str, str], lines: list[str]) -> str:
    """It first works out the axes that follow from others."""
    axes = [f"{axis} = int({text})" for axis, text in formulas.items()]
    return f"\ndef {name}():\n" + "".join(f"    {line}\n" for line in [*axes, *lines])


def _number(value: Any) -> str:
    return repr(value) if isinstance(value, int) or math.isfinite(value) else f"float('{value}')"


def _returning(definition: Definition, call: str) -> str:
    """Either side may give its outputs by name."""
    names = list(definition.outputs)
    return f"_given = {call}\nreturn [_given[name] for name in {names!r}] if isinstance(_given, dict) else _given"


def _bind_axes(definition: Definition, stated: dict[str, Any], formulas: dict[str, str]) -> list[str] | None:
    """Lines that find the axes in a call's inputs. None if some output's shape cannot be found so."""
    found = {name: str(stated[name]) for name in definition.axes_of("const")}
    for name, operand in definition.inputs.items():
        for index, extent in enumerate(shape := operand.shape or []):
            packing = " * 2" if operand.is_packed and index == len(shape) - 1 else ""
            if extent in definition.axes:
                found.setdefault(str(extent), f"{name}.shape[{index}]{packing}")
    known = set(found)
    for name, text in formulas.items():
        known |= {name} if names_in(text) <= known else set()
    needed = {extent for operand in definition.outputs.values() for extent in operand.shape or ()}
    return (
        [f"_axis_{name} = {one}" for name, one in found.items()] if needed & definition.axes.keys() <= known else None
    )


def _filling(definition: Definition, binding: list[str], formulas: dict[str, str], are_traces: bool) -> str:
    lines, known = list(binding), {line.split()[0].removeprefix("_axis_") for line in binding}
    for name, text in formulas.items():
        if name not in known and names_in(text) <= known:
            lines.append(f"_axis_{name} = int({_with_prefix(text)})")
            known.add(name)
    # SOL-ExecBench hands a solution zeros, and FlashInfer-Bench whatever memory it finds.
    make = "torch.empty" if are_traces else "torch.zeros"
    first = next((name for name, operand in definition.inputs.items() if operand.shape), None)
    device = f"{first}.device" if first else "'cuda'"
    outputs = (
        f"{make}({_with_prefix(shape_of(one))}, dtype={dtype_of(one)}, device={device})"
        for one in definition.outputs.values()
    )
    lines += [f"_outputs = [{', '.join(outputs)}]", f"_solution({', '.join([*definition.inputs, '*_outputs'])})"]
    return "\n".join([*lines, "return _outputs"])


def _with_prefix(expression: str) -> str:
    """An axis may have the name of an input."""
    tree = ast.parse(expression)
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = f"_axis_{node.id}"
    return ast.unparse(tree)
