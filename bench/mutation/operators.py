"""The small changes that make mutants. Each operator yields every change that it can make at one node."""

import ast
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

# A span of the source, and the text that replaces it.
Edit = tuple[int, int, str]
Changes = Iterator[list[Edit]]

_OFF_BY_ONE = {ast.Lt: "<=", ast.LtE: "<", ast.Gt: ">=", ast.GtE: ">"}
_MINUS_INFINITY = ("float('-inf')", "-float('inf')")
_ACCESSES = ("tl.load", "tl.store", "tl.atomic_add")
_THROUGH_HALF = ".to(tl.float16).to(tl.float32)"


def apply(source: str, edits: Sequence[Sequence[Any]]) -> str:
    for start, end, text in sorted(map(tuple, edits), reverse=True):
        source = source[:start] + text + source[end:]
    return source


def _called(node: ast.AST) -> str:
    return ast.unparse(node.func) if isinstance(node, ast.Call) else ""


def _is(node: ast.AST, *operators: type) -> bool:
    return isinstance(node, ast.BinOp | ast.AugAssign) and isinstance(node.op, operators)


@dataclasses.dataclass
class Scope:
    """One function of a kernel's file."""

    source: str
    tree: ast.Module
    function: ast.FunctionDef
    # The numbers that the model holds as attributes, at the problem's stated arguments.
    attributes: dict[str, float]

    def __post_init__(self) -> None:
        self._starts = [0, *itertools.accumulate(map(len, self.source.splitlines(keepends=True)))]
        self.on_device = any(ast.unparse(one) == "triton.jit" for one in self.function.decorator_list)
        names = [one.arg for one in self.function.args.args if not one.arg.endswith("_ptr")]
        self.strides = [name for name in names if "stride" in name]
        self.sizes = [name for name in names if "stride" not in name]

    def span(self, node: Any) -> tuple[int, int]:
        return self._starts[node.lineno - 1] + node.col_offset, self._starts[node.end_lineno - 1] + node.end_col_offset

    def text(self, node: ast.AST) -> str:
        """It can stand wherever an operand can."""
        is_atom = isinstance(node, ast.Name | ast.Call | ast.Constant | ast.Subscript | ast.Attribute)
        return ast.unparse(node) if is_atom else f"({ast.unparse(node)})"

    def put(self, node: ast.AST, new: str | ast.AST) -> list[Edit]:
        return [(*self.span(node), new if isinstance(new, str) else self.text(new))]

    def without(self, call: ast.Call, *keywords: str) -> list[Edit]:
        kept = [one for one in call.keywords if one.arg not in keywords]
        return self.put(call, ast.Call(call.func, call.args, kept))

    def nodes(self) -> Iterator[Any]:
        """Assertions are left alone, since they only refuse."""
        for statement in self.function.body:
            if not isinstance(statement, ast.Assert):
                yield from ast.walk(statement)


def bound(scope: Scope, node: Any) -> Changes:
    if not scope.on_device:
        return
    if isinstance(node, ast.Compare) and (other := _OFF_BY_ONE.get(type(node.ops[0]))):
        left, right = scope.text(node.left), scope.text(node.comparators[0])
        yield scope.put(node, f"{left} {other} {right}")
        yield scope.put(node.comparators[0], f"{right} - 1")
    if _called(node) == "range" and len(node.args) == 3:
        _, stop, step = map(scope.text, node.args)
        yield scope.put(node.args[1], f"{stop} // {step} * {step}")
        yield scope.put(node.args[1], f"{stop} - 1")
        yield scope.put(node.args[1], f"tl.minimum({stop}, 8 * {step})")
        yield scope.put(node.args[1], step)
    if _called(node) == "tl.cdiv":
        yield scope.put(node, "({} // {})".format(*map(scope.text, node.args)))


def mask(scope: Scope, node: Any) -> Changes:
    if not scope.on_device:
        return
    if _called(node) in _ACCESSES and any(one.arg == "mask" for one in node.keywords):
        yield scope.without(node, "mask", "other")
    if _is(node, ast.BitAnd, ast.BitOr):
        yield scope.put(node, node.left)
        yield scope.put(node, node.right)
    if _called(node) == "tl.where":
        yield from (scope.put(node, side) for side in node.args[1:] if not isinstance(side, ast.Constant))
    if isinstance(node, ast.If):
        yield scope.put(node.test, "True")


def padding(scope: Scope, node: Any) -> Changes:
    """What stands in the lanes that are masked out, and what a maximum starts from."""
    fills = [node.value] if isinstance(node, ast.keyword) and node.arg == "other" else []
    fills += {"tl.where": lambda: node.args[2:], "tl.full": lambda: node.args[1:2]}.get(_called(node), list)()
    for fill in fills:
        others = {"0.0": ["1.0"], "0": ["1"], "-1": ["0"]}.get(ast.unparse(fill), [])
        for other in ["0.0", "-1e4", "-1e9"] if ast.unparse(fill) in _MINUS_INFINITY else others:
            yield scope.put(fill, other)


def stride(scope: Scope, node: Any) -> Changes:
    if scope.on_device and isinstance(node, ast.Name) and node.id in scope.strides:
        yield from (scope.put(node, other) for other in ["1", *scope.strides, *scope.sizes] if other != node.id)
    if not scope.on_device and _called(node).endswith(".contiguous"):
        yield scope.put(node, node.func.value)
    if not scope.on_device and _called(node).endswith(".stride") and node.args:
        yield scope.put(node, f"{scope.text(node.func.value)}.shape[{scope.text(node.args[0])} + 1 :].numel()")


def size(scope: Scope, node: Any) -> Changes:
    """One size is taken for another, as when a mean is divided by the block's width."""
    if scope.on_device and isinstance(node, ast.Name) and node.id in scope.sizes:
        yield from (scope.put(node, other) for other in scope.sizes if other != node.id)


def _cast_to(node: Any, dtype: str) -> Any:
    """What is cast, if the node is a cast to that type."""
    if (_called(node).endswith(".to") or _called(node) == "tl.cast") and ast.unparse(node.args[-1]) == dtype:
        return node.args[0] if len(node.args) == 2 else node.func.value
    return None


def float_cast(scope: Scope, node: Any) -> Changes:
    if operand := _cast_to(node, "tl.float32"):
        yield scope.put(node, operand)
        yield scope.put(node, scope.text(operand) + _THROUGH_HALF)
    if scope.on_device and isinstance(node, ast.AugAssign) and _is(node, ast.Add):
        total = scope.text(node.target)
        yield scope.put(node, f"{total} = ({total} + {scope.text(node.value)}){_THROUGH_HALF}")
    if isinstance(node, ast.keyword) and ast.unparse(node) == "dtype=torch.float32":
        yield scope.put(node.value, "torch.float16")


def index_cast(scope: Scope, node: Any) -> Changes:
    if operand := _cast_to(node, "tl.int64"):
        yield scope.put(node, operand)
    if node is scope.function.body[0]:
        casts = [scope.put(one, operand)[0] for one in scope.nodes() if (operand := _cast_to(one, "tl.int64"))]
        if len(casts) > 1:
            yield casts


def constant(scope: Scope, node: Any) -> Changes:
    if scope.on_device and isinstance(node, ast.Constant) and isinstance(node.value, float) and node.value:
        is_epsilon = node.value < 1e-3
        for value in [0.0, node.value * 10] if is_epsilon else [node.value * 1.01, node.value * 2]:
            yield scope.put(node, repr(float(f"{value:.8g}")))
    if scope.on_device and isinstance(node, ast.BinOp | ast.Compare):
        for side in ast.iter_child_nodes(node):
            if isinstance(side, ast.Constant) and type(side.value) is int:
                yield from (scope.put(side, f"({side.value + step})") for step in (-1, 1))
    if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load) and node.attr in scope.attributes:
        yield scope.put(node, repr(scope.attributes[node.attr]))


def term(scope: Scope, node: Any) -> Changes:
    """A part of a formula is forgotten."""
    if not scope.on_device:
        return
    if isinstance(node, ast.BinOp) and _is(node, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Mod):
        yield scope.put(node, node.left)
    if isinstance(node, ast.AugAssign):
        yield scope.put(node, f"{scope.text(node.target)} = {ast.unparse(node.value)}")
    if _called(node) in ("tl.maximum", "tl.minimum", "tl.abs"):
        yield scope.put(node, node.args[0])
        if node.keywords:
            yield scope.without(node, "propagate_nan")
    if _called(node) == "tl.atomic_add":
        yield scope.put(node.func, "tl.store")


def grid(scope: Scope, node: Any) -> Changes:
    if _called(node) == "triton.cdiv":
        yield scope.put(node, "max(1, {} // {})".format(*map(scope.text, node.args)))
    if _called(node) == "triton.next_power_of_2":
        yield scope.put(node, f"min(1024, {scope.text(node)})")
        yield scope.put(node, f"triton.next_power_of_2({scope.text(node.args[0])} - 1)")
    is_launch = isinstance(node, ast.Subscript) and ast.unparse(node.value).endswith("kernel")
    shape = node.slice if is_launch else None
    if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "grid":
        shape = node.value
    for axis in shape.elts if isinstance(shape, ast.Tuple) else ():
        yield from (scope.put(axis, f"min({ast.unparse(axis)}, {cap})") for cap in (1024, 65535))
    if is_launch:
        yield from _onto_second_axis(scope, node)


def _onto_second_axis(scope: Scope, launch: Any) -> Changes:
    (kernel,) = (one for one in scope.tree.body if getattr(one, "name", "") == ast.unparse(launch.value))
    axes: list[Any] = [one for one in ast.walk(kernel) if _called(one) in ("tl.program_id", "tl.num_programs")]
    if all(ast.unparse(one.args[0]) == "0" for one in axes if one.args):
        moved = [scope.put(one.args[0], "1")[0] for one in axes if one.args]
        yield moved + scope.put(launch.slice, f"(1, *{ast.unparse(launch.slice)})")


def buffer(scope: Scope, node: Any) -> Changes:
    """A buffer is not cleared, or another tensor is reused for it."""
    if scope.on_device:
        return
    if re.search(r"\.(new_)?zeros(_like)?$", _called(node)):
        yield scope.put(node.func, _called(node).replace("zeros", "empty"))
    if _called(node) == "torch.empty_like":
        yield scope.put(node, f"{scope.text(node.args[0])}.detach()")


def barrier(scope: Scope, node: Any) -> Changes:
    if _called(node) == "tl.debug_barrier":
        yield scope.put(node, "pass")


def autograd(scope: Scope, node: Any) -> Changes:
    """The host's part of a backward."""
    if scope.function.name != "backward":
        return
    if isinstance(node, ast.Return) and isinstance(node.value, ast.Tuple):
        given = [one for one in node.value.elts if ast.unparse(one) != "None"]
        yield from (scope.put(one, "None") for one in given)
        yield from (scope.put(a, b) + scope.put(b, a) for a, b in itertools.pairwise(given))
    if isinstance(node, ast.Subscript) and "needs" in ast.unparse(node.value):
        yield scope.put(node.slice, "1" if ast.unparse(node.slice) == "0" else "0")
    if _called(node).endswith(".sum"):
        yield scope.put(node.func, f"{scope.text(node.func.value)}.mean")


OPERATORS: dict[str, Callable[[Scope, Any], Changes]] = {
    one.__name__.replace("_", "-"): one
    for one in (
        bound,
        mask,
        padding,
        stride,
        size,
        float_cast,
        index_cast,
        constant,
        term,
        grid,
        buffer,
        barrier,
        autograd,
    )
}


def candidates(source: str, operator: str, attributes: dict[str, float]) -> Iterator[tuple[str, list[Edit]]]:
    """Each change, with the name of the function that it is in."""
    tree = ast.parse(source)
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef) and function.name != "__init__":
            scope = Scope(source, tree, function, attributes)
            yield from ((function.name, edits) for node in scope.nodes() for edits in OPERATORS[operator](scope, node))
