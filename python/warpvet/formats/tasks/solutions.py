"""Makes a ModelNew of a solution: a Python file, a CUDA file, or several files in JSON. Lines keep their numbers."""

import ast
import dataclasses
import re
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

import pydantic

from warpvet._native import UsageError
from warpvet.formats.tasks.files import (
    file_within,
    functions_in,
    malformed,
    parse_json,
    parse_python,
    read_file,
    validated,
)
from warpvet.formats.tasks.parameters import count_parameters
from warpvet.formats.tasks.recognising import defines, is_json
from warpvet.formats.tasks.writing import Interface, read_interface, unpacking
from warpvet.source import SOLUTION_PACKAGE, TASK_PACKAGE, Source, extract_code

_COMPILED = (".cu", ".cpp", ".cc", ".cxx", ".c")
# For a solution whose parameters do not tell its style. The first style that gives outputs is kept.
_EITHER_STYLE = """\
class ModelNew(torch.nn.Module):
    style = None

    def forward(self, *inputs):
        if ModelNew.style is not None:
            return ModelNew.style.forward(self, *inputs)
        refusal = None
        try:
            outputs, style = _Returning.forward(self, *inputs), _Returning
        except Exception as error:
            outputs, refusal = None, error
        if outputs is None:
            try:
                outputs, style = _Filling.forward(self, *inputs), _Filling
            except Exception:
                # The error worth telling is the one that is not about the number of arguments.
                if refusal is None or isinstance(refusal, TypeError | IndexError) or "unpack" in str(refusal):
                    raise
                raise refusal from None
        ModelNew.style = style
        return outputs
"""


@dataclasses.dataclass
class _Flags:
    cflags: list[str] = dataclasses.field(default_factory=list)
    cuda_cflags: list[str] | None = None
    ld_flags: list[str] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class _Specification:
    entry_point: Annotated[str, pydantic.Field(pattern=r"^[^:]+::[A-Za-z_][A-Za-z0-9_]*$")]
    destination_passing_style: bool | None = None
    # FlashInfer-Bench names one language, and SOL-ExecBench a list of them.
    language: str | None = None
    binding: Literal["torch", "tvm-ffi"] | None = None
    compile_options: _Flags | None = None


@dataclasses.dataclass
class _File:
    path: str
    content: str | None = None


@dataclasses.dataclass
class _Solution:
    definition: str
    spec: _Specification
    sources: list[_File]


def wrap_solution(problem: Source, kernel: Source) -> Source:
    """`problem` is one that `write_problem` wrote."""
    wrapped = _wrap(problem, kernel)
    own, is_wrapped, _ = wrapped.text.rpartition("\n_solution = ")
    return dataclasses.replace(wrapped, own_lines=own.count("\n") + 1) if is_wrapped else wrapped


def _wrap(problem: Source, kernel: Source) -> Source:
    interface, modules = read_interface(problem)
    if defines(kernel.text, "_solution") and defines(kernel.text, "ModelNew"):
        # An audit holds it wrapped already.
        return kernel
    if is_json(kernel):
        return _wrap_json(kernel, interface, modules)
    if kernel.name.endswith(_COMPILED) or (
        re.search(r"^PYBIND11_MODULE\b", kernel.text, re.M) and not _parse(kernel.text)
    ):
        fills = _takes_outputs_in_cpp(kernel.text, interface.entry, interface.inputs)
        text = _built({"kernel.cu": kernel.text}, interface.entry, _Flags(), interface)
        return Source(kernel.name, text + _model(interface, modules, fills))
    text = extract_code(kernel.text)
    if not text.strip() or (defines(text, "ModelNew") and not defines(text, interface.entry)):
        return dataclasses.replace(kernel, text=text)
    fills = _takes_outputs(text, interface.entry, interface.inputs)
    text = _with_modules(text, modules, unpacking(TASK_PACKAGE, modules))
    return dataclasses.replace(
        kernel, text=f"{text}\n_solution = {interface.entry}\n{_model(interface, modules, fills)}"
    )


def _wrap_json(kernel: Source, interface: Interface, modules: dict[str, str]) -> Source:
    solution = validated(_Solution, parse_json(kernel.text, kernel.name), kernel.name)
    if solution.definition != interface.name:
        raise malformed(
            kernel.name,
            "definition",
            f"it solves {solution.definition}, and the problem is {interface.name or 'no definition'}",
        )
    spec, files = solution.spec, _read_sources(solution, kernel)
    path, entry = spec.entry_point.split("::")
    if (path := str(PurePosixPath(path))) not in files:
        raise malformed(kernel.name, "spec.entry_point", f"{path} is not among the sources")
    fills = spec.destination_passing_style
    if fills is None:
        fills = (_takes_outputs if path.endswith(".py") else _takes_outputs_in_cpp)(
            files[path], entry, interface.inputs
        )
    model = _model(interface, modules, fills)
    if path.endswith(".py"):
        # Its other files may be imported by their names, or as parts of one package.
        folder = PurePosixPath(SOLUTION_PACKAGE, path).parent
        setup = f"{unpacking(SOLUTION_PACKAGE, files)}; __package__ = {'.'.join(folder.parts)!r}"
        text = _with_modules(files[path], files, setup) if len(files) > 1 else files[path]
        return Source(f"{kernel.name}#{path}", f"{text}\n_solution = {entry}\n{model}")
    if not path.endswith(_COMPILED):
        raise malformed(kernel.name, "spec.entry_point", f"{path} is neither Python, CUDA nor C++")
    if (spec.binding or ("tvm-ffi" if spec.language else "torch")) != "torch":
        raise malformed(kernel.name, "spec.binding", "warpvet builds only the binding torch, and this is tvm-ffi")
    return Source(f"{kernel.name}#{path}", _built(files, entry, spec.compile_options or _Flags(), interface) + model)


def _takes_outputs(text: str, entry: str, inputs: int) -> bool | None:
    """None if its parameters would do for either style. Solutions were written under both of the format's defaults."""
    function = _function_in(text, entry)
    if function is None:
        return None
    positional = len(function.args.posonlyargs + function.args.args)
    if positional - len(function.args.defaults) > inputs:
        return True
    return None if function.args.vararg or positional > inputs else False


def _takes_outputs_in_cpp(text: str, entry: str, inputs: int) -> bool | None:
    count = count_parameters(text, entry)
    return None if count is None else count > inputs


def _read_sources(solution: _Solution, kernel: Source) -> dict[str, str]:
    files: dict[str, str] = {}
    for index, file in enumerate(solution.sources):
        path, field = PurePosixPath(file.path), f"sources.{index}"
        if path.is_absolute() or ".." in path.parts or not path.name or str(path) in files:
            raise malformed(kernel.name, f"{field}.path", "it must be relative, have no .., and differ from the others")
        if file.content is None and kernel.folder is None:
            raise malformed(kernel.name, f"{field}.content", "it is missing")
        folder = Path(kernel.folder or "")
        text = file.content
        text = read_file(file_within(folder, file.path, folder, kernel.name, f"{field}.path")) if text is None else text
        files[str(path)] = re.sub(r"\r\n?", "\n", text.encode("utf-8", "replace").decode("utf-8-sig"))
    return files


def _model(interface: Interface, modules: dict[str, str], fills: bool | None) -> str:
    if fills is False or not interface.filling_model:
        model = interface.model
    elif fills:
        model = interface.filling_model
    else:
        model = f"{interface.model}_Returning = ModelNew\n{interface.filling_model}_Filling = ModelNew\n{_EITHER_STYLE}"
    # The inputs may be of the task's own classes, whether or not the solution imports them.
    return f"import torch\n{unpacking(TASK_PACKAGE, modules)}\n{model}"


def _built(files: dict[str, str], entry: str, flags: _Flags, interface: Interface) -> str:
    """Source that builds an extension with a binding of its own, and takes `_solution` from it."""
    cuda_flags = interface.cuda_flags if flags.cuda_cflags is None else flags.cuda_cflags
    options = f"extra_cflags={flags.cflags!r}, extra_cuda_cflags={cuda_flags!r}, extra_ldflags={flags.ld_flags!r}"
    (name, text), *others = files.items()
    if not others and name.endswith(".cu"):
        # It starts on the first line, so that a line of the one is the same line of the other.
        escaped = text.replace("\\", "\\\\").replace("'", "\\'")
        first = f"_source = r'''{text}\n'''" if "'''" not in text else f"_source = '''{escaped}\n'''"
        call = f"load_inline({SOLUTION_PACKAGE!r}, '', cuda_sources=_source, no_implicit_headers=True, {options})"
    else:
        first = f"_folder = {unpacking(SOLUTION_PACKAGE, files)}"
        sources = f"[str(_folder / name) for name in {[name for name in files if name.endswith(_COMPILED)]!r}]"
        call = f"load({SOLUTION_PACKAGE!r}, {sources}, extra_include_paths=[str(_folder)], with_cuda=True, {options})"
    return f"{first}\nfrom torch.utils import cpp_extension\n_solution = cpp_extension.{call}.{entry}\n"


def _with_modules(text: str, files: dict[str, str], setup: str) -> str:
    """Puts `setup` before each import of one of these files, on the same line."""
    tree, lines = _parse(text), [line.encode() for line in text.split("\n")]
    provided = {PurePosixPath(name).parts[0].removesuffix(".py") for name in files}
    imports = [node for node in ast.walk(tree) if _imports_any(node, provided)] if tree else []
    for line, column in sorted(
        ((node.lineno, node.col_offset) for node in imports if isinstance(node, ast.stmt)), reverse=True
    ):
        lines[line - 1] = lines[line - 1][:column] + f"{setup}; ".encode() + lines[line - 1][column:]
    return b"\n".join(lines).decode()


def _imports_any(node: ast.AST, modules: set[str]) -> bool:
    if isinstance(node, ast.ImportFrom):
        return node.level > 0 or (node.module or "").partition(".")[0] in modules
    return isinstance(node, ast.Import) and any(alias.name.partition(".")[0] in modules for alias in node.names)


def _function_in(text: str, name: str) -> ast.FunctionDef | None:
    return functions_in(tree).get(name) if (tree := _parse(text)) else None


def _parse(text: str) -> ast.Module | None:
    """A kernel that is not Python is the worker's to report, with its line."""
    try:
        return parse_python(text, "")
    except UsageError:
        return None
