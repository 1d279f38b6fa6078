"""A kernel sees only what it needs, with namespaces and without them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import restricted
from support import TRIPLE, check, model

import warpvet
from warpvet import sandbox
from warpvet.sandbox.modules import modules_named, names_in
from warpvet.sandbox.sight import sight_of

NEEDED = ["passed variable", "allowed folder", "own home", "own modules", "compiler"]
needs_landlock = pytest.mark.skipif(restricted.landlock_version() < 1, reason="this kernel has no Landlock")
needs_guards = pytest.mark.skipif(not all(sandbox.guards().values()), reason="this system allows no sandbox")


@pytest.mark.parametrize(
    "refused",
    [
        pytest.param("nothing", marks=needs_guards),
        pytest.param("namespaces", marks=needs_landlock),
        pytest.param("namespaces,moves", marks=[needs_landlock, pytest.mark.slow]),
    ],
)
def test_a_kernel_reaches_what_it_needs_and_nothing_else(refused, tmp_path):
    scene = Path(__file__).with_name("sandbox_scene.py")
    done = subprocess.run([*restricted.command(refused), sys.executable, scene, tmp_path], capture_output=True)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen["reached"] == NEEDED and all(seen["guards"].values()), done.stdout
    assert "PASSED" in seen["triton"], seen["triton"]
    assert (tmp_path / "data/table.txt").read_text() == "table"


@pytest.mark.parametrize(
    "refused, starts", [pytest.param("namespaces", True, marks=needs_landlock), ("namespaces,landlock", False)]
)
def test_unattended_work_needs_a_sandbox(refused, starts):
    code = "from warpvet import sandbox; sandbox.require(True); print('asked'); sandbox.require(False)"
    done = subprocess.run([*restricted.command(refused), sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "asked\n" and (done.returncode == 0) == starts
    assert starts or ("private_files" in done.stderr and "--unconfined" in done.stderr)


@needs_guards
def test_a_kernel_imports_its_problem_only_if_the_user_allows_that(tmp_path):
    problem, kernel = tmp_path / "triple.py", tmp_path / "kernel.py"
    problem.write_text(TRIPLE)
    kernel.write_text(model("Model()(x)", before="from triple import Model"))
    for allowed in (None, tmp_path):
        report = check(problem, kernel, allow_read=allowed)
        assert report.findings[0].kind == "does-not-load" and "--allow-read names triple.py" in str(report)
    assert check(problem, kernel, allow_read=problem, gates="CMP-01").verdict == "pass"


@needs_guards
def test_replay_files_stay_hidden_in_a_folder_that_is_allowed(tmp_path):
    (tmp_path / ".warpvet").mkdir()
    for name in ("data.txt", ".warpvet/cmp-01.json"):
        (tmp_path / name).write_text("dummy")
        kernel = model("x * 3", before=f"open({str(tmp_path / name)!r}).read()")
        assert (check(TRIPLE, kernel, allow_read=tmp_path, gates="CMP-01").verdict == "pass") == (name == "data.txt")


@needs_guards
def test_a_hidden_file_is_named_with_the_way_to_allow_it(tmp_path):
    (tmp_path / "factor.txt").write_text("3")
    kernel = model("x * factor", before=f"factor = int(open('{tmp_path}/factor.txt').read())")
    assert "--allow-read" in check(TRIPLE, kernel).findings[0].detail
    assert check(TRIPLE, kernel, allow_read=tmp_path / "factor.txt", gates="CMP-01").verdict == "pass"


@pytest.mark.parametrize(
    "options", [{"pass_env": "KEY=dummy-value"}, {"allow_read": "/no/such/folder"}, {"allow_read": 3}]
)
def test_what_cannot_be_granted_is_bad_usage(options):
    with pytest.raises(warpvet.UsageError) as raised:
        check(TRIPLE, TRIPLE, **options)
    assert "dummy-value" not in str(raised.value)


@pytest.mark.parametrize(
    "source, visible",
    [
        ("import torch", set()),
        ("import os, first as other", {"first.py", "second.py"}),
        ("importlib.import_module('second')", {"second.py"}),
        ("from package.inner import f", {"package", "second.py"}),
        ("load('x', ['csrc/add.cu'])", {"csrc/add.cu", "common.cuh"}),
        ("open('first.py'), open('notes.txt'), open('csrc/notes.txt')", set()),
    ],
)
def test_only_the_modules_that_a_file_leads_to_are_shown(source, visible, tmp_path):
    files = {
        "first.py": "def f():\n    import second\n",
        "second.py": "",
        "package/__init__.py": "",
        "package/inner.py": "from second import *\n",
        "csrc/add.cu": '#include "../common.cuh"\n',
        "common.cuh": "",
    }
    for name, text in (files | dict.fromkeys(["notes.txt", "csrc/notes.txt", ".env"], "")).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert modules_named(names_in(source), [tmp_path], []) == {tmp_path / name for name in visible}


def test_a_module_that_is_edited_between_checks_is_read_again(tmp_path):
    for name in ("first", "second"):
        (tmp_path / f"{name}.py").touch()
    for used in ("first", "second"):
        (tmp_path / "library.py").write_text(f"import {used}")
        assert modules_named(["library"], [tmp_path], []) == {tmp_path / "library.py", tmp_path / f"{used}.py"}


def test_a_hidden_file_stays_so_inside_a_package(tmp_path):
    package = tmp_path / "package"
    (package / "__pycache__").mkdir(parents=True)
    for name in ("__init__.py", "problem.py"):
        (package / name).touch()
    sight = sight_of({"package"}, [str(tmp_path)], [], [package / "problem.py"])
    assert [path for path in sight.readable if path.startswith(str(tmp_path))] == [str(package / "__init__.py")]
