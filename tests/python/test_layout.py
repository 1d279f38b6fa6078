"""The package's shape: small folders, no imports in a circle, and other libraries' internals in few places."""

import ast
import collections
import graphlib
import re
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


def importers_of(pattern):
    paths = PACKAGE.rglob("*.py")
    return {name_of(path) for path in paths if any(re.match(pattern, name) for name in imports_of(path, ()))}


def outside(names, *packages):
    return {name for name in names if not f"{name}.".startswith(tuple(f"warpvet.{one}." for one in packages))}


def test_only_its_own_folder_and_the_simulator_import_triton():
    importers = importers_of(r"triton\b")
    assert importers and not outside(importers, "worker.languages.triton", "sim")


def test_only_the_devices_reach_into_pytorch():
    private = re.compile(r"\btorch(\.\w+)*\._[a-zA-Z]|\._schema\b")
    users = {name_of(path) for path in (PACKAGE / "worker").rglob("*.py") if private.search(without_text(path))}
    assert users and not outside(users, "worker.devices")


def without_text(path):
    return re.sub(r'"[^"\n]*"', "", path.read_text())


def test_no_folder_has_more_than_about_twenty_modules():
    source = Path(__file__).parents[2]
    files = [
        one for top in ("src", "python") for one in (source / top).rglob("*.*") if one.suffix not in (".pyc", ".so")
    ]
    counts = collections.Counter(folder.relative_to(source) for folder, _ in {(one.parent, one.stem) for one in files})
    crowded = {str(folder) for folder, count in counts.items() if count > 22}
    assert len(counts) > 20 and crowded <= {"src/verify/gates", "src/sim/isa"}
