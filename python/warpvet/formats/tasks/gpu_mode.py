"""GPU MODE's tasks: task.yml lists the files and the cases, and reference.py has generate_input and ref_kernel."""

import ast
import dataclasses
import re
from pathlib import Path
from typing import Literal

import yaml

from warpvet._native import UsageError
from warpvet.formats.tasks import cases
from warpvet.formats.tasks.files import file_within, functions_in, malformed, parse_python, read_file, validated
from warpvet.formats.tasks.names import Case, is_free_name
from warpvet.formats.tasks.recognising import defines
from warpvet.formats.tasks.writing import Interface, Task, keywords, model_class
from warpvet.source import Source

_REFERENCE = "reference.py"
# A task may add its seed to its values, so the one that each probe draws stays as small as those that it lists.
_SEED = "seed=__import__('random').randrange(1, 10000)"


@dataclasses.dataclass
class _File:
    name: str
    source: str


@dataclasses.dataclass
class _Description:
    files: list[_File]
    tests: list[Case] | None
    benchmarks: list[Case] | None = None
    lang: Literal["py"] = "py"
    multi_gpu: bool = False


def read_task(problem: Source) -> Task:
    if problem.folder is None:
        raise UsageError(f"{problem.name}: a GPU MODE task is several files, so give the path of its task.yml")
    is_reference = defines(problem.text, "generate_input")
    path = Path(problem.name).with_name("task.yml") if is_reference else Path(problem.name)
    description = _describe(read_file(path) if is_reference else problem.text, path)
    files = _read_modules(description, path) | ({_REFERENCE: problem.text} if is_reference else {})
    if _REFERENCE not in files:
        raise malformed(path, "files", f"none is named {_REFERENCE}")
    generate, reference = _read_reference(files[_REFERENCE], path.with_name(_REFERENCE))
    listed = _read_cases(description, generate, path)
    stated = cases.chosen(problem, listed) or cases.largest(listed)

    names = _names_of_inputs(reference)
    data = f"({', '.join(names)},)" if names else "data"
    seeded = [_SEED] if "seed" in _parameters(generate) else []
    made = f"drawing.call(task.generate_input, {', '.join(filter(None, [keywords(stated), *seeded]))})"
    call = f"return task.ref_kernel({data})"
    if "nn.Module" in files[_REFERENCE]:
        # It may build its layers in each call, and overwrite the weights that this drew. That is no randomness.
        call = f"with torch.random.fork_rng([]):\n    {call}"
    body = model_class("Model", names or ["data"], call)
    body += f"\ndef get_inputs():\n    return {f'list({made})' if names else f'[{made}]'}\n"
    buffers = _output_buffers(generate, reference, names)
    contract = {"requires": cases.conditions(listed, stated), "may_overwrite": buffers}
    solution = model_class("ModelNew", names or ["data"], f"return _solution({data})")
    return Task(files, "reference", stated, body, contract, Interface("custom_kernel", solution))


def _describe(text: str, path: Path) -> _Description:
    try:
        fields = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        words = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise UsageError(f"{path}: it is not YAML: {words}") from None
    description = validated(_Description, fields, path)
    if description.multi_gpu:
        raise malformed(path, "multi_gpu", "a task for several GPUs cannot be judged")
    return description


def _read_modules(description: _Description, path: Path) -> dict[str, str]:
    folder, modules = path.parent, {}
    for index, file in enumerate(description.files):
        if file.source == "@SUBMISSION@" or file.name == "eval.py" or not file.name.endswith(".py"):
            continue
        if not file.name.removesuffix(".py").isidentifier():
            raise malformed(path, f"files.{index}.name", f"{file.name} is not the name of a module")
        # The tasks of one competition share files, and borrow those of another.
        found = file_within(folder, file.source, folder.resolve().parent.parent, path, f"files.{index}.source")
        if found.suffix != ".py":
            raise malformed(path, f"files.{index}.source", f"{file.source} is not a Python file")
        modules[file.name] = read_file(found)
    return modules


def _read_reference(text: str, path: Path) -> tuple[ast.FunctionDef, ast.FunctionDef]:
    functions = functions_in(parse_python(text, path))
    for name in ("generate_input", "ref_kernel"):
        if name not in functions:
            raise malformed(path, name, "there is no such function")
    if not _parameters(functions["ref_kernel"]):
        raise malformed(path, "ref_kernel", "it must take the data that generate_input gives")
    # A factorisation, for one, has many right answers.
    if "check_implementation" in functions and not _leads_to("ref_kernel", "check_implementation", functions):
        reason = "it never calls ref_kernel, so a right answer need not be the reference's, and cannot be judged by it"
        raise malformed(path, "check_implementation", reason)
    return functions["generate_input"], functions["ref_kernel"]


def _leads_to(goal: str, start: str, functions: dict[str, ast.FunctionDef]) -> bool:
    reached, pending = set(), [start]
    while pending:
        if (name := pending.pop()) in functions and name not in reached:
            reached.add(name)
            pending += _names_in(functions[name])
    return goal in reached


def _read_cases(description: _Description, generate: ast.FunctionDef, path: Path) -> list[Case]:
    parameters, listed = _parameters(generate), []
    required = parameters[: len(parameters) - len(generate.args.defaults)]
    known = {*parameters, *(one.arg for one in generate.args.kwonlyargs)}
    for field in ("tests", "benchmarks"):
        for index, case in enumerate(getattr(description, field) or []):
            for name in sorted(case.keys() - known) if generate.args.kwarg is None else ():
                raise malformed(path, f"{field}.{index}.{name}", "generate_input takes no such argument")
            for name in (name for name in required if name not in case):
                raise malformed(path, f"{field}.{index}.{name}", "it is missing, and generate_input needs it")
            listed.append({name: value for name, value in case.items() if name != "seed"})
    if not listed:
        raise malformed(path, "tests", "it lists no case")
    return listed


def _parameters(function: ast.FunctionDef) -> list[str]:
    return [one.arg for one in function.args.posonlyargs + function.args.args]


def _names_in(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def _names_of_inputs(reference: ast.FunctionDef) -> list[str]:
    """Those that it unpacks its data into, by which findings and contracts then know them. Empty if it does not."""
    data = _parameters(reference)[0]
    for node in ast.walk(reference):
        match node:
            case ast.Assign(targets=[ast.Tuple(elts=items)], value=ast.Name(id=name)) if name == data:
                if any(isinstance(item, ast.Starred) for item in items):
                    return []
                names = [ast.unparse(item) for item in items]
                usable = [is_free_name(name) and name != "_" and names.count(name) == 1 for name in names]
                return [name if usable[index] else f"arg{index}" for index, name in enumerate(names)]
    return []


def _output_buffers(generate: ast.FunctionDef, reference: ast.FunctionDef, names: list[str]) -> list[str]:
    """The inputs that are there to be written: those that are made empty, and those that the reference returns."""
    assignments = [node for node in ast.walk(generate) if isinstance(node, ast.Assign)]
    empty = {name for one in assignments if _is_empty(ast.unparse(one.value)) for name in _names_in(one.targets[0])}
    # One that is then filled, as by uniform_, is an input.
    empty -= _stored_into(generate) | {*re.findall(r"(\w+)\.\w+_\(", ast.unparse(generate))}
    made = _returned_by(generate)
    found = {name for name, item in zip(names, made, strict=False) if item in empty or _is_empty(item)}
    found |= _stored_into(reference) & {*_returned_by(reference)}
    return [name for name in names if name in found]


def _is_empty(expression: str) -> bool:
    return expression.startswith("torch.empty") and "_(" not in expression


def _stored_into(function: ast.FunctionDef) -> set[str]:
    stores = (
        node for node in ast.walk(function) if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
    )
    return {ast.unparse(node.value) for node in stores}


def _returned_by(function: ast.FunctionDef) -> list[str]:
    returns = [node for node in ast.walk(function) if isinstance(node, ast.Return) and node.value]
    value = max(returns, key=lambda node: node.lineno).value if returns else None
    return [ast.unparse(item) for item in (value.elts if isinstance(value, ast.Tuple) else filter(None, [value]))]
