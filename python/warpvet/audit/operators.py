"""Sorts a problem into one of the paper's classes of operator, by what its code calls."""

import ast
import re
import warnings

from warpvet._native import UsageError
from warpvet.formats.tasks.recognising import is_written
from warpvet.formats.tasks.writing import files_of
from warpvet.source import Source, extract_code

# The first that matches wins. Names are compared in lower case, without underscores.
_CLASSES = {
    "attention": r".*attention|transformer.*",
    "scan": r"(log)?cum(sum|prod|max|min)(exp)?|.*scan|(rnn|lstm|gru)(cell)?",
    "convolution": r"(lazy)?conv(transpose)?[123]d",
    "matmul": r"matmul|(add|badd|addb|b)?mm|(add)?mv|v?dot|tensordot|einsum|(lazy|bi)?linear",
    "norm": r"(layer|group|batch|instance|rms|localresponse)norm([123]d)?|normalize|(vector|matrix)?norm",
    "softmax": r"(log)?softm(ax|in)(2d)?",
    "reduction": r"(nan)?(sum|mean|median)|prod|(a|arg)?(max|min)|var|std|logsumexp|.*pool[123]d|.*loss"
    r"|.*crossentropy.*|kldiv",
}
CLASSES = (*_CLASSES, "other")
_MAKERS_OF_INPUTS = ("get_inputs", "get_init_inputs", "generate_input", "check_implementation")


def operator_class(problem: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(_operator_source(problem))
    except (UsageError, SyntaxError, ValueError, RecursionError, MemoryError):
        return "other"
    # What makes the inputs is no part of the operator.
    kept = [node for node in tree.body if isinstance(node, ast.ClassDef | ast.FunctionDef)]
    nodes = [node for top in kept if top.name not in _MAKERS_OF_INPUTS for node in ast.walk(top)]
    names = {_called(node) for node in nodes}
    found = {name for name, pattern in _CLASSES.items() if any(re.fullmatch(pattern, called) for called in names)}
    if "softmax" in found and sum(_called(node) in ("matmul", "bmm", "einsum") for node in nodes) >= 2:
        return "attention"
    return next((name for name in _CLASSES if name in found), "other")


def _operator_source(problem: str) -> str:
    if not is_written(source := Source("", problem)):
        return extract_code(problem)
    files = files_of(source)
    return files.get("reference.py") or "\n".join(files.values())


def _called(node: ast.AST) -> str:
    if isinstance(node, ast.MatMult):
        return "matmul"
    if not isinstance(node, ast.Call):
        return ""
    if isinstance(node.func, ast.Attribute):
        # A member's name is its author's choice; the constructor's call says what it is.
        name = "" if getattr(node.func.value, "id", "") == "self" else node.func.attr
    else:
        name = getattr(node.func, "id", "")
        name = "" if name in ("max", "min", "sum") else name
    return name.replace("_", "").lower()
