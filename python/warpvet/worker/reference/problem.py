"""A problem as a family of models and inputs, one for each setting of its sizes."""

import ast
import dataclasses
import dis
import functools
import inspect
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import cloudpickle
import torch

from warpvet.formats.problem_format import KNOWN_FORMATS
from warpvet.worker.failures import Failed
from warpvet.worker.model.build import InitCall
from warpvet.worker.model.objects import open_objects
from warpvet.worker.reference.size_variables import SIZE_FUNCTION, expose_sizes
from warpvet.worker.source_lines import PROBLEM_FILE

Sizes = dict[str, int]


@dataclasses.dataclass
class Variation:
    model_class: Callable[..., Any]
    get_init_inputs: Callable[[], Any]
    get_inputs: Callable[[], Any]
    # The plain values among the problem's globals, which a kernel may use without defining.
    constants: dict[str, Any] = dataclasses.field(default_factory=dict)
    # Those that the model reads. A kernel cannot know that one has changed.
    built_in: dict[str, Any] = dataclasses.field(default_factory=dict)
    # If the problem's task declares its outputs: the field that does, and each one's shape and dtype by its name.
    declared_outputs: Callable[[], tuple[str, dict[str, tuple[list[int], torch.dtype]]]] | None = None


class Problem(Protocol):
    sizes: Sizes
    argument_names: list[str]
    constructor_names: list[str]
    # The input tensors that take no gradient, by their order among the arguments.
    frozen: set[int]
    # The sizes that an input's integers are moved to fit, by the same order.
    bounds: dict[int, list[str]]

    def at(self, sizes: Sizes) -> Variation: ...


def argument_names(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [one.name for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD and one.name != "self"]


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, bool | int | float | str)


class SourceProblem:
    """A file with Model, get_inputs and get_init_inputs."""

    def __init__(self, source: str) -> None:
        tree = ast.parse(source, PROBLEM_FILE)
        definitions = [node for node in tree.body if isinstance(node, ast.ClassDef | ast.FunctionDef)]
        self._read_by_model = {
            name
            for node in definitions
            if node.name not in ("get_inputs", "get_init_inputs", "_declared_outputs")
            for name in _globals_read(node)
        }
        with open(PROBLEM_FILE, "w", encoding="utf-8") as file:
            file.write(source)
        self._code = compile(expose_sizes(tree), PROBLEM_FILE, "exec", dont_inherit=True)
        self._load = functools.lru_cache(maxsize=8)(self._execute)
        self.sizes: Sizes = {}
        self.frozen: set[int] = set()
        self.bounds: dict[int, list[str]] = {}
        stated = self.at({}).model_class
        self.argument_names = argument_names(getattr(stated, "forward", stated))
        self.constructor_names = argument_names(stated)

    def at(self, sizes: Sizes) -> Variation:
        return self._load(tuple(sorted(sizes.items())))

    def _execute(self, changed: tuple[tuple[str, int], ...]) -> Variation:
        sizes = dict(changed)

        def size(name: str, stated: int) -> int:
            self.sizes.setdefault(name, stated)
            return sizes.get(name, stated)

        module = sys.modules["warpvet_problem"] = types.ModuleType("warpvet_problem")
        # The candidate cannot import the problem, so a class among its arguments travels whole.
        cloudpickle.register_pickle_by_value(module)
        names = vars(module)
        names |= {SIZE_FUNCTION: size, "__file__": PROBLEM_FILE}
        # A problem may draw a tensor as it loads, and must draw the same one every time.
        torch.default_generator.manual_seed(0)
        exec(self._code, names)
        for needed in ("Model", "get_inputs"):
            if needed not in names:
                raise Failed("exception", f"it defines no {needed}. {KNOWN_FORMATS}")
        constants = {name: value for name, value in names.items() if not name.startswith("__") and _is_plain(value)}
        built_in = {name: value for name, value in constants.items() if name in self._read_by_model}
        get_init_inputs = functools.partial(_init_arguments, names["Model"], names.get("get_init_inputs", list))
        return Variation(
            names["Model"],
            get_init_inputs,
            lambda: open_objects(names["get_inputs"]()),
            constants,
            built_in,
            names.get("_declared_outputs"),
        )


def _init_arguments(model_class: Callable[..., Any], get_init_inputs: Callable[[], Any]) -> Any:
    """KernelGYM's problems may return `[args, kwargs]`. But a model may also take a list and a dictionary."""
    given = get_init_inputs()
    match given:
        case [list() | tuple() as positional, dict() as keywords] if _is_call(model_class, positional, keywords):
            return InitCall(tuple(positional), keywords)
    return given


def _is_call(model_class: Callable[..., Any], positional: Sequence[Any], keywords: dict[Any, Any]) -> bool:
    # KernelGYM takes an empty first item as its sign, whatever the model's signature is.
    if not positional:
        return True
    signature = inspect.signature(model_class)

    def accepts(*arguments: Any, **named: Any) -> bool:
        try:
            signature.bind(*arguments, **named)
        except TypeError:
            return False
        return True

    if not all(isinstance(name, str) for name in keywords) or not accepts(*positional, **keywords):
        return False
    # Where both readings fit, the dictionary is a value only if it has keys that name no parameter.
    return not accepts(positional, keywords) or keywords.keys() <= signature.parameters.keys()


def _globals_read(definition: ast.stmt) -> set[str]:
    found = set()
    pending = [compile(ast.Module([definition], []), PROBLEM_FILE, "exec")]
    while pending:
        code = pending.pop()
        found |= {step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        pending += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]
    return found
