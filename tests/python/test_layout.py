"""The package's shape: no imports in a circle."""

import ast
import collections
import graphlib
from pathlib import Path

import warpvet

PACKAGE = Path(warpvet.__file__).parent


def name_of(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def imports_of(path, modules):
    """Those inside functions count too, since they only put a cycle off."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            full_names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in modules else node.module for name in full_names)


def import_graph():
    paths = {name_of(path): path for path in PACKAGE.rglob("*.py")}
    modules = {*paths, *map(name_of, PACKAGE.glob("*.pyi"))}
    return {name: set(imports_of(path, modules)) & paths.keys() for name, path in paths.items()}


def test_no_modules_import_each_other_in_a_circle():
    graph = import_graph()
    assert "warpvet.judge" in graph["warpvet.api"]
    graphlib.TopologicalSorter(graph).prepare()


def test_no_top_level_folders_import_each_other_in_a_circle():
    def top(name):
        return name.partition(".")[2].partition(".")[0]

    graph = collections.defaultdict(set)
    for name, imported in import_graph().items():
        graph[top(name)] |= set(map(top, imported)) - {top(name)}
    graphlib.TopologicalSorter(graph).prepare()
