"""Reads the constants that a kernel and its host code compare with. Nothing is run."""

import ast
import contextlib
import operator
import re
from collections.abc import Callable, Iterator
from typing import Any

from warpvet.protocol.messages import Threshold

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.LShift: lambda value, bits: value << min(bits, 64),
    ast.Pow: lambda base, power: base ** min(power, 64),
}
_CAPS = {"min", "max", "minimum", "maximum", "clamp", "clip"}
# A comparison of one of these has nothing to do with an input's sizes or values.
_OTHER_MATTERS = re.compile(
    r"\bn?dim\b|len\(.*(shape|size\(\))|element_size|itemsize|capability|major|warps|stages|version"
)
_NUMBER = r"-?\d+\.?\d*(?:[eE][-+]?\d+)?"
_CUDA_CONSTANT = re.compile(rf"(?:#define\s+(\w+)\s+|\bconst(?:expr)?\s+\w+\s+(\w+)\s*=\s*)({_NUMBER})")
_CUDA_COMPARISON = re.compile(rf"(?:(?<![<>-])[<>]=?(?![<>])|(==)|min\w*\([^;,]*,)\s*({_NUMBER}|[A-Za-z_]\w*)")


class Thresholds:
    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        self._constants: dict[str, ast.expr | None] = {}
        for node in ast.walk(tree):
            for name, value in _bindings(node):
                # A name that is bound twice is no constant.
                self._constants[name] = None if name in self._constants else value

    @staticmethod
    def is_kernel(function: ast.FunctionDef) -> bool:
        return any(re.match(r"(triton|gluon)\.jit", ast.unparse(decorator)) for decorator in function.decorator_list)

    def in_function(self, function: ast.FunctionDef) -> list[Threshold]:
        found = []
        for statement, expression in _expressions(function):
            # What follows an early return is chosen too.
            returns = isinstance(statement, ast.If) and isinstance(statement.body[-1], ast.Return)
            first, last = statement.lineno, (function if returns else statement).end_lineno or 0
            for value, is_equality in self._compared(expression):
                found.append(_threshold(value, is_equality, self.is_kernel(function), first, last))
        return found

    def in_cuda_sources(self) -> list[Threshold]:
        texts = (node.value for node in ast.walk(self._tree) if isinstance(node, ast.Constant))
        source = "\n".join(text for text in texts if isinstance(text, str) and re.search("__global__|<<<", text))
        source = re.sub(r"//.*|.*\b(TORCH_CHECK|assert|dim\(\)).*", "", source)
        constants = {macro or name: number for macro, name, number in _CUDA_CONSTANT.findall(source)}
        found = []
        for equality, operand in dict.fromkeys(_CUDA_COMPARISON.findall(source)):
            if re.fullmatch(_NUMBER, text := constants.get(operand, operand)):
                value = int(text) if re.fullmatch(r"-?\d{1,18}", text) else float(text)
                found.append(_threshold(value, bool(equality), in_kernel=False))
        return found

    def _compared(self, expression: ast.expr) -> Iterator[tuple[int | float, bool]]:
        for node in ast.walk(expression):
            operands: list[ast.expr] = []
            match node:
                case ast.Compare(left=ast.BinOp(op=ast.Mod(), right=step)):
                    operands = [step]
                case ast.Compare(left=first, comparators=others) if not _OTHER_MATTERS.search(ast.unparse(node)):
                    operands = [first, *(item for one in others for item in getattr(one, "elts", [one]))]
                case ast.keyword(arg="other", value=ast.UnaryOp(operand=ast.Constant(value=float())) as padding):
                    # It may stand for -Inf, and then wins against any lower value.
                    operands = [padding]
                case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=arguments):
                    operands = arguments if name in _CAPS else arguments[2:] if name == "range" else []
            is_equality = isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.NotEq | ast.In)
            for operand in operands:
                with contextlib.suppress(ValueError, ArithmeticError, TypeError):
                    yield self._value(operand), is_equality and not isinstance(getattr(node, "left", None), ast.BinOp)

    def _value(self, node: ast.expr | None, depth: int = 0) -> int | float:
        """Raises ValueError unless it is a constant."""
        value: Any = None
        match node if depth < 8 else None:
            case ast.Constant(value=constant):
                value = constant
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                value = -self._value(operand, depth + 1)
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
                value = _OPERATORS[type(sign)](self._value(left, depth + 1), self._value(right, depth + 1))
            case ast.Name(id=name) | ast.Attribute(attr=name):
                value = self._value(self._constants.get(name), depth + 1)
            case ast.Call(func=ast.Attribute(attr="constexpr"), args=[argument]):
                value = self._value(argument, depth + 1)
        if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 2**62:
            raise ValueError
        return value


def _threshold(value: int | float, is_equality: bool, in_kernel: bool, first: int = 0, last: int = 0) -> Threshold:
    return Threshold(
        value=float(value),
        may_be_size=isinstance(value, int),
        may_be_value=isinstance(value, float) or in_kernel,
        is_equality=is_equality,
        first_line=first,
        last_line=last,
    )


def _bindings(node: ast.AST) -> list[tuple[str, ast.expr | None]]:
    match node:
        case ast.Assign(targets=[target], value=value) | ast.AnnAssign(target=target, value=value):
            return [(name, value)] if (name := getattr(target, "id", None) or getattr(target, "attr", None)) else []
        case ast.AugAssign(target=ast.Name(id=name)):
            return [(name, None)]
    return []


def _expressions(node: ast.AST) -> Iterator[tuple[ast.stmt, ast.expr]]:
    """Each statement's own, unless it only refuses an input."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr) and isinstance(node, ast.stmt):
            refuses = isinstance(node, ast.If) and isinstance(node.body[-1], ast.Raise)
            yield from [] if refuses or isinstance(node, ast.Assert | ast.FunctionDef) else [(node, child)]
        elif not isinstance(child, ast.expr):
            yield from _expressions(child)
