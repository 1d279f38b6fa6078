"""Rewrites a problem so that each number in it that may be a size can be set by name."""

import ast

SIZE_FUNCTION = "__warpvet_size__"

_FACTORIES = {"rand", "randn", "randint", "zeros", "ones", "empty", "full"}


def expose_sizes(module: ast.Module) -> ast.Module:
    """Turns `rows = 2 * 64` into `rows = SIZE_FUNCTION("rows", 2 * 64)`."""
    exposer = _Exposer()
    for statement in module.body:
        if isinstance(statement, ast.FunctionDef) and statement.name in ("get_inputs", "get_init_inputs"):
            exposer.expose_function(statement)
        else:
            exposer.expose_assignment(statement)
    return ast.fix_missing_locations(module)


def _is_whole_number(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Div):
        return _is_whole_number(node.left) and _is_whole_number(node.right)
    return isinstance(node, ast.Constant) and type(node.value) is int


class _Exposer:
    def __init__(self) -> None:
        self._names: set[str] = set()

    def expose_assignment(self, statement: ast.AST) -> None:
        if isinstance(statement, ast.Assign):
            statement.value = self._assigned(statement.targets[0], statement.value)
        elif isinstance(statement, ast.AnnAssign) and statement.value is not None:
            statement.value = self._assigned(statement.target, statement.value)

    def expose_function(self, function: ast.FunctionDef) -> None:
        for node in list(ast.walk(function)):
            self.expose_assignment(node)
            if isinstance(node, ast.Call) and getattr(node.func, "attr", None) in _FACTORIES:
                node.args = [self._literal(function.name, argument) for argument in node.args]
                for keyword in node.keywords:
                    if keyword.arg == "size":
                        keyword.value = self._literal(function.name, keyword.value)
            elif isinstance(node, ast.Return) and node.value is not None and function.name == "get_init_inputs":
                node.value = self._literal(function.name, node.value)

    def _assigned(self, target: ast.expr, value: ast.expr) -> ast.expr:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
            value.elts = [self._assigned(*pair) for pair in zip(target.elts, value.elts, strict=True)]
        elif isinstance(target, ast.Name):
            return self._expose(target.id, value) if _is_whole_number(value) else self._literal(target.id, value)
        return value

    def _literal(self, name: str, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Tuple | ast.List):
            node.elts = [self._literal(f"{name}[{index}]", item) for index, item in enumerate(node.elts)]
        elif isinstance(node, ast.Dict) and name.startswith("get_init_inputs"):
            keys = [ast.unparse(key) if key else "" for key in node.keys]
            node.values = [self._literal(f"{name}[{key}]", item) for key, item in zip(keys, node.values, strict=True)]
        # An unnamed 1 is there to broadcast.
        elif _is_whole_number(node) and getattr(node, "value", None) != 1:
            return self._expose(name, node)
        return node

    def _expose(self, name: str, node: ast.expr) -> ast.expr:
        unique = next(
            one for n in range(len(self._names) + 1) if (one := f"{name}#{n}" if n else name) not in self._names
        )
        self._names.add(unique)
        return ast.copy_location(ast.Call(ast.Name(SIZE_FUNCTION, ast.Load()), [ast.Constant(unique), node], []), node)
