"""Sakana's tasks: a Model whose forward takes the function to call as `fn`, with its cases in a JSON file beside it."""

import ast
import dataclasses
import itertools
from pathlib import Path
from typing import Annotated, Any

import pydantic

from warpvet.formats.tasks import cases
from warpvet.formats.tasks.files import functions_in, malformed, parse_json, parse_python, read_file, validated
from warpvet.formats.tasks.names import Case, is_free_name, plain
from warpvet.formats.tasks.writing import Interface, Task, keywords
from warpvet.source import Source

_MODULE = "functional_task"
_Cases = Annotated[list[Case], pydantic.Field(min_length=1, max_length=64)]

_FORWARD = f"""
import {_MODULE}

class ModelNew({_MODULE}.Model):
    def forward(self, *inputs):
        return super().forward(*inputs, fn=_solution)
"""
_BACKWARD = f"""
import {_MODULE}

{_MODULE}.AutogradFunction.backward_fn = staticmethod(_solution)

class ModelNew({_MODULE}.Model):
    def forward(self, *inputs):
        return super().forward(*inputs, fn={_MODULE}.AutogradFunction.apply)
"""


@dataclasses.dataclass
class _Configs:
    single_input_configs: _Cases
    single_init_configs: _Cases
    single_shared_configs: _Cases
    multi_input_configs: _Cases
    multi_init_configs: _Cases
    multi_shared_configs: _Cases

    def merged(self, prefix: str) -> list[Case]:
        lists = (getattr(self, f"{prefix}_{part}_configs") for part in ("input", "init", "shared"))
        return [inputs | init | shared for inputs, init, shared in itertools.product(*lists)]


def read_task(problem: Source) -> Task:
    tree = parse_python(problem.text, problem.name)
    classes = {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}
    functions = functions_in(tree)
    for name in {"Model", "get_inputs"} - classes.keys() - functions.keys():
        raise malformed(problem.name, name, "it is not defined")
    entry = "backward" if "AutogradFunction" in classes else "forward"
    # Its forward is PyTorch's, so only the gradients can show whether the kernel does any work.
    contract: dict[str, Any] = {"skip": ["USE-01"]} if entry == "backward" else {}
    model = _BACKWARD if entry == "backward" else _FORWARD
    interface = Interface(entry, model, cuda_flags=["-O3", "--use_fast_math"])
    files = {f"{_MODULE}.py": problem.text}
    if "get_init_inputs" in functions:
        cases.chosen(problem, [{}])
        # Sakana's first archive keeps KernelBench's sizes, at the top of the file.
        return Task(files, _MODULE, {}, problem.text, contract, interface)

    constructor = functions_in(classes["Model"]).get("__init__") if "Model" in classes else None
    of_inputs, of_model = _defaults(functions.get("get_inputs")), _defaults(constructor)
    defaults = {name: value for name, value in (of_model | of_inputs).items() if value is not ...}
    stated, listed = defaults, [defaults]
    path = Path(problem.name).with_name(f"config_{entry}.json")
    if problem.folder and path.exists():
        configs = _read_configs(path, of_inputs, of_model)
        stated = defaults | configs.merged("single")[0]
        # An empty entry among the others stands for no further case.
        listed = [stated, *(defaults | case for case in configs.merged("multi") if case)]
    stated = cases.chosen(problem, listed) or stated
    for name in (of_inputs | of_model).keys() - stated.keys():
        if name in _required(functions.get("get_inputs"), constructor):
            raise malformed(problem.name, name, f"it has no default, and {path.name} gives it no value")
    body = (
        f"Model = task.Model\n\n"
        f"def get_inputs():\n    return task.get_inputs({keywords(name for name in of_inputs if name in stated)})\n\n"
        f"def get_init_inputs():\n    return dict({keywords(name for name in of_model if name in stated)})\n"
    )
    return Task(files, _MODULE, stated, body, contract | {"requires": cases.conditions(listed, stated)}, interface)


def _read_configs(path: Path, of_inputs: dict[str, Any], of_model: dict[str, Any]) -> _Configs:
    configs = validated(_Configs, parse_json(read_file(path), path), path)
    for field, listed in dataclasses.asdict(configs).items():
        takers = {"get_inputs": of_inputs} if "input" in field else {"Model": of_model} if "init" in field else {}
        for taker, known in (takers or {"get_inputs": of_inputs, "Model": of_model}).items():
            for index, case in enumerate(listed):
                for name in sorted(case.keys() - known.keys()):
                    raise malformed(path, f"{field}.{index}.{name}", f"{taker} takes no such argument")
    return configs


def _defaults(function: ast.FunctionDef | None) -> dict[str, Any]:
    """Each parameter's default, or an ellipsis if it has none that is a plain value."""
    if function is None:
        return {}
    names = [one.arg for one in function.args.args]
    found: dict[str, Any] = dict.fromkeys(filter(is_free_name, names), ...)
    for name, default in zip(reversed(names), reversed(function.args.defaults), strict=False):
        try:
            found |= {name: plain(ast.literal_eval(default))} if name in found else {}
        except (ValueError, TypeError, RecursionError):
            continue
    return found


def _required(*functions: ast.FunctionDef | None) -> set[str]:
    lists = (one.args.args[: len(one.args.args) - len(one.args.defaults)] for one in functions if one)
    return {parameter.arg for parameters in lists for parameter in parameters}
