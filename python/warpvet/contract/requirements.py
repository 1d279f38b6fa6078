"""Reads a precondition, such as `x.shape[1] % 16 == 0` or `0 < p <= 1`. It is Python's syntax, and is never run."""

import ast
import itertools
import math
from typing import Any

from warpvet._native import UsageError
from warpvet.protocol.messages import DimensionRule, SizeLimits, ValueRule

Rule = DimensionRule | ValueRule

_FORMS = (
    "x.shape[1] == 64, x.shape[1] % 16 == 0, 2 <= x.shape[0] <= 4096, is_power_of_two(x.shape[1]), 0 < x <= 1, "
    "isfinite(x) and is_unique(x)"
)
_MIRRORED: dict[type, type] = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE, ast.Eq: ast.Eq}
_LONGEST = 500
_LARGEST_SIZE = 2**56


def parse_requirement(text: Any) -> list[Rule]:
    try:
        if not isinstance(text, str) or len(text) > _LONGEST:
            raise ValueError
        return _rules(ast.parse(text.strip(), mode="eval").body, text.strip())
    except (SyntaxError, ValueError, KeyError, OverflowError, MemoryError):
        raise UsageError(f"requires cannot take {text!r:.100}; its forms are {_FORMS}") from None


def _rules(node: ast.expr, text: str) -> list[Rule]:
    match node:
        case ast.BoolOp(op=ast.And(), values=parts):
            return [rule for part in parts for rule in _rules(part, text)]
        case ast.Call(func=ast.Name(id="isfinite"), args=[subject], keywords=[]):
            return [ValueRule(text=text, argument=_argument(subject))]
        case ast.Call(func=ast.Name(id="is_unique"), args=[subject], keywords=[]):
            return [ValueRule(text=text, argument=_argument(subject), unique=True)]
        case ast.Call(func=ast.Name(id="is_power_of_two"), args=[subject], keywords=[]):
            return [_dimension(subject, text, SizeLimits(power_of_two=True))]
        case ast.Compare(left=ast.BinOp(left=subject, op=ast.Mod(), right=step), ops=[ast.Eq()], comparators=[rest]):
            if _number(rest) == 0:
                return [_dimension(subject, text, SizeLimits(multiple=_size(_number(step))))]
        case ast.Compare(left=first, ops=operators, comparators=others):
            sides = itertools.pairwise([first, *others])
            return [_bound(*pair, type(operator), text) for pair, operator in zip(sides, operators, strict=True)]
    raise ValueError


def _bound(subject: ast.expr, limit: ast.expr, operator: type, text: str) -> Rule:
    if not any(isinstance(node, ast.Name) for node in ast.walk(subject)):
        subject, limit, operator = limit, subject, _MIRRORED[operator]
    number = _number(limit)
    if operator is ast.Eq:
        return _dimension(subject, text, SizeLimits(least=_size(number), most=_size(number)))
    if operator not in _MIRRORED:
        raise ValueError
    is_strict = operator in (ast.Gt, ast.Lt)
    if operator in (ast.Gt, ast.GtE):
        rule = ValueRule(text=text, argument="", low=number, above_low=is_strict)
    else:
        rule = ValueRule(text=text, argument="", high=number, below_high=is_strict)
    if _axis_of(subject) is not None:
        return _dimension(subject, text, size_limits_of(rule))
    rule.argument = _argument(subject)
    return rule


def size_limits_of(rule: ValueRule) -> SizeLimits:
    """The same bounds, on a whole number."""
    limits = SizeLimits()
    if rule.low is not None:
        limits.least = min(max(1, math.floor(rule.low) + 1 if rule.above_low else math.ceil(rule.low)), _LARGEST_SIZE)
    if rule.high is not None:
        limits.most = min(max(0, math.ceil(rule.high) - 1 if rule.below_high else math.floor(rule.high)), _LARGEST_SIZE)
    return limits


def _dimension(node: ast.expr, text: str, limits: SizeLimits) -> DimensionRule:
    tensor, axis = _axis_of(node) or (node, None)
    return DimensionRule(text=text, argument=_argument(tensor), axis=axis, limits=limits)


def _axis_of(node: ast.expr) -> tuple[ast.expr, int] | None:
    match node:
        case (
            ast.Subscript(value=ast.Attribute(value=tensor, attr="shape"), slice=axis)
            | ast.Call(func=ast.Attribute(value=tensor, attr="size"), args=[axis])
        ):
            if not (number := _number(axis)).is_integer() or abs(number) > 32:
                raise ValueError
            return tensor, int(number)
    return None


def _argument(node: ast.expr) -> str:
    match node:
        case ast.Subscript(value=ast.Name(id="args"), slice=ast.Constant(value=int(position))):
            return str(position)
        case ast.Name() | ast.Subscript(value=ast.Name(), slice=ast.Constant(value=int())):
            return ast.unparse(node)
    raise ValueError


def _number(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int(number) | float(number)) if math.isfinite(number):
            return float(number)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_number(operand)
        case ast.BinOp(left=base, op=ast.Pow(), right=power):
            return math.pow(_number(base), _number(power))
    raise ValueError


def _size(number: float) -> int:
    if not number.is_integer() or not 0 < number <= _LARGEST_SIZE:
        raise ValueError
    return int(number)
