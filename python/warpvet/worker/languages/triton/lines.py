"""Tells which statements Triton takes into some kernel. One under a constant condition that is never met is in none."""

import ast
from typing import Any

from triton.compiler.code_generator import CodeGenerator

from warpvet.worker.monitors.coverage import Coverage

HOOKS = "triton.compiler.code_generator:CodeGenerator.visit"


def watch_compiled_lines(coverage: Coverage) -> None:
    visit = CodeGenerator.visit

    def watched(generator: Any, node: Any) -> Any:
        # Triton makes statements of its own for default arguments, and those have no line.
        is_written = isinstance(node, ast.stmt) and hasattr(node, "lineno")
        if is_written and not str(generator.jit_fn.fn.__module__).startswith("triton."):
            coverage.reach(generator.file_name, generator.begin_line + node.lineno)
            if isinstance(node, ast.FunctionDef):
                coverage.read_callers()
        return visit(generator, node)

    CodeGenerator.visit = watched
