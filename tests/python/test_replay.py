"""Replay files from Python, those that assert_conforms leaves, and what a stranger's file cannot do."""

import base64
import functools
import importlib
import json
import pickle
import signal
import sys
from pathlib import Path

import pytest
import torch
from support import TESTS, TRIPLE, line_with, model

import warpvet
from warpvet import cli
from warpvet.testing.definitions import name_and_definition

QUICK = {"gates": "CMP-01", "fail_fast": True}
SECRET = "a dummy secret"
SOURCE = Path(__file__).read_text()


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(signal, "signal", lambda *handler: None)
    return tmp_path / "project"


def triple(x):
    return x * 3


def triple_of_magnitude(x):
    return x.abs() * 3


def failure_of(candidate, reference=triple, example=None, **options):
    with pytest.raises(AssertionError) as raised:
        warpvet.assert_conforms(
            candidate, reference, torch.rand(6, 8) if example is None else example, **QUICK | options
        )
    return raised.value


def file_of(*arguments):
    cli.main(["check", *arguments, "--device", "cpu", "--gates", "CMP-01,EXC-01", "--fail-fast"])
    (path,) = Path(".warpvet").iterdir()
    return path


def test_a_failure_has_its_report_its_line_and_a_file_that_replays(capfd):
    error = failure_of(triple_of_magnitude)
    (finding,) = error.report.findings
    line = line_with(SOURCE, "def triple_of_magnitude")
    assert (finding.file, finding.line, finding.source_line) == (__file__, line, "def triple_of_magnitude(x):")
    assert str(error).startswith(f"{__file__}:{line}: the kernel gives a wrong value (wrong-value)\n")
    assert pickle.loads(pickle.dumps(error)).report == error.report
    (again,) = warpvet.replay(finding.replay).findings
    assert (again.detail, again.file, again.line) == (finding.detail, __file__, line)
    assert cli.main(["replay", finding.replay]) == 1 and finding.detail in capfd.readouterr().out
    for mended in (triple, model("x * 3")):
        assert warpvet.replay(finding.replay, mended).verdict == "pass"


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 3


class Layer(torch.nn.Module):
    def forward(self, values):
        return values * 3


@pytest.mark.parametrize(
    ("candidate", "name", "text"),
    [
        (lambda one: one + 1, "the lambda at test_replay.py:", "(lambda one: one + 1,"),
        (functools.partial(functools.cache(triple)), "triple", "def triple(x):"),
        (Scale.apply, "Scale", "def forward(c"),
        (Layer(), "Layer", "def forward(self, values):"),
        (torch.nn.ReLU(), "ReLU", "found, definition ="),
        (torch.relu, "_VariableFunctionsClass.relu", "found, definition ="),
        (eval("lambda x: x"), "the lambda at test_replay.py:", "found, definition ="),
    ],
)
def test_any_callable_has_a_real_file_and_line(candidate, name, text):
    found, definition = name_and_definition(candidate)
    assert found.startswith(name) and definition.file == __file__ and definition.source_line.startswith(text)
    assert SOURCE.split("\n")[definition.line - 1].strip() == definition.source_line


def test_a_replay_runs_the_library_as_it_is_now_in_another_checkout(project, monkeypatch):
    Path("src").mkdir()
    Path("src/tripling.py").write_text("def triple(x):\n    return x * 4\n")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(project / "src")
        path = Path(failure_of(importlib.import_module("tripling").triple).report.findings[0].replay)
        del sys.modules["tripling"]
    monkeypatch.chdir(project.rename(project.with_name("elsewhere")))
    path = path.relative_to(project)
    assert "--> src/tripling.py:1" in str(warpvet.replay(path))
    Path("src/tripling.py").write_text("def triple(x):\n    return x + x + x\n")
    assert warpvet.replay(path).verdict == "pass"


def test_examples_too_large_for_a_file_get_a_note():
    report = failure_of(triple_of_magnitude, example=torch.rand(2**22), max_size=0.001).report
    assert report.findings[0].replay is None and "over the limit of 16 MiB" in report.notes[-1]


def test_a_replay_keeps_the_contract_and_ignores_the_projects():
    Path("problem.py").write_text(TRIPLE)
    Path("kernel.py").write_text(model("x.mul_(4).clone()"))
    Path("pyproject.toml").write_text('[tool.warpvet]\nmay_overwrite = ["x"]\n')
    path = file_of("problem.py", "kernel.py", "--level", "general")
    Path("pyproject.toml").write_text('[tool.warpvet]\naccept = { "CMP-01:wrong-value" = "never mind" }\n')
    report = warpvet.replay(path)
    assert (report.verdict, report.contract) == ("fail", {"level": "general", "may_overwrite": ["x"]})
    assert warpvet.replay(path, model("x.mul_(3).clone()")).verdict == "pass"


def test_the_failing_tensors_come_out():
    path = TESTS / "formats" / "replay-1.json"
    tensors = warpvet.replay_tensors(path)
    x, reference, kernel = (next(iter(tensors[side].values())) for side in ("inputs", "reference", "kernel"))
    assert x.shape == (1, 9) and torch.equal(reference, torch.nn.functional.softplus(x))
    assert torch.equal(kernel, x.exp().log1p()) and kernel[0, 8].isinf()
    assert cli.main(["replay", str(path), "--save-tensors", "probe.pt"]) == 1
    torch.testing.assert_close(torch.load("probe.pt"), tensors, rtol=0, atol=0)
    assert cli.main(["replay", str(path), "--save-tensors", "nowhere/probe.pt"]) == 2


def test_a_stored_replay_of_format_2_still_fails_the_same_way():
    report = warpvet.replay(TESTS / "formats" / "replay-2.json")
    assert (report.verdict, report.contract) == ("fail", {"level": "general", "layouts": ["dense"]})
    assert [finding.kind for finding in report.findings] == ["wrong-value"]


def changed(format, change):
    stored = json.loads((TESTS / "formats" / f"replay-{format}.json").read_text())
    for field, value in change.items():
        stored[field] = stored[field] | value
    Path("changed.json").write_text(json.dumps(stored))
    return "changed.json"


class Runs:
    def __init__(self, code):
        self.code = code

    def __reduce__(self):
        return exec, (self.code,)


def running(code):
    return base64.b64encode(pickle.dumps(Runs(code))).decode()


def test_only_a_worker_unpickles(project):
    report = warpvet.replay(changed(2, {"kernel": {"callable": running(f"open('{project}/ran', 'w')")}}))
    assert report.verdict == "fail" and not Path("ran").exists()


@pytest.mark.parametrize("file", ["../private/keys.py", "../private/token", ".env", "link.py"])
def test_a_file_cannot_name_a_secret_into_sight(project, file):
    private = project.with_name("private")
    private.mkdir()
    for path in (private / "__init__.py", private / "keys.py", private / "token", project / ".env"):
        path.write_text(f"# {SECRET}")
    Path("link.py").symlink_to(private / "keys.py")
    Path("linked").symlink_to(private)
    kernel = {
        "callable": running(f"raise ValueError(open('{(project / file).resolve()}').read())"),
        "search_path": ["..", "../private", "linked", str(private)],
        "modules": ["private", "keys", "token", ".env"],
        "files": [file, str(private), "."],
    }
    path = changed(2, {"kernel": kernel})
    report = warpvet.replay(path)
    assert report.verdict == "fail" and SECRET not in str(report)
    assert SECRET in str(warpvet.replay(path, allow_read=(project / file).resolve()))


def test_a_sources_folder_counts_only_inside_the_project_or_if_it_is_allowed(project, monkeypatch):
    private = project.with_name("private")
    private.mkdir()
    (private / "keys.py").write_text(f"raise ValueError({SECRET!r})")
    path = project / changed(1, {"kernel": {"text": "import keys", "folder": str(private)}})
    hidden = str(warpvet.replay(path))
    assert SECRET not in hidden and f"--allow-read {private}" in hidden
    assert SECRET in str(warpvet.replay(path, allow_read=private))
    monkeypatch.chdir(project.parent)
    assert SECRET in str(warpvet.replay(path))
    monkeypatch.setenv("HOME", str(project.parent))
    assert SECRET not in str(warpvet.replay(path))


def test_of_the_files_that_are_withheld_only_an_extension_gets_a_note(project):
    files = [project.with_name(name) for name in ("installed.py", "built.so")]
    for file in files:
        file.touch()
    (note,) = warpvet.replay(changed(2, {"kernel": {"files": list(map(str, files))}})).notes
    assert note.endswith(f"hidden without --allow-read {files[1]}")


def test_a_home_on_the_callers_search_path_gives_no_module(project, monkeypatch):
    Path("keys.py").write_text(f"raise ValueError({SECRET!r})")
    monkeypatch.syspath_prepend(project)
    path = changed(2, {"kernel": {"callable": running("import keys"), "modules": ["keys"], "search_path": ["."]}})
    assert SECRET in str(warpvet.replay(path))
    monkeypatch.setenv("HOME", str(project))
    assert "No module named 'keys'" in str(warpvet.replay(path))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"options": {"allow_read": ["."]}}, "only the command line can allow"),
        ({"contract": {"pass_env": ["DUMMY"]}}, "unknown word 'pass_env'"),
        ({"kernel": {"python": "2.7"}}, "holds functions of Python 2.7"),
        ({"kernel": {"callable": "?"}}, "not a replay file"),
        ({"kernel": {"files": "."}}, "not text"),
        ({"kernel": {"definition": ["a.py", "1", None]}}, "a definition is not"),
    ],
)
def test_a_bad_file_is_bad_usage(change, message):
    with pytest.raises(warpvet.UsageError, match=message):
        warpvet.replay(changed(2, change))


def test_a_file_finds_its_modules_from_the_folder_above(project, monkeypatch):
    (project / "moved_library.py").write_text("def triple(x):\n    return x.abs() * 3\n")
    with monkeypatch.context() as importing:
        importing.syspath_prepend(project)
        path = failure_of(importlib.import_module("moved_library").triple).report.findings[0].replay
    (project / "moved_library.py").write_text("def triple(x):\n    return x * 3\n")
    monkeypatch.chdir(project.parent)
    assert warpvet.replay(path).verdict == "pass"
