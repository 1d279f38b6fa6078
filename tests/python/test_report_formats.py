"""Levels and contracts in each format of a report, SARIF, and GitHub's annotations."""

import dataclasses
import json
import re
import signal
import urllib.parse
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import TRIPLE, check, line_with, model, problem

from warpvet import cli
from warpvet.contract import LEVELS, WORDS
from warpvet.report.brief import render_brief
from warpvet.report.explain import explain
from warpvet.report.github import annotations_of
from warpvet.report.junit import render_junit
from warpvet.report.sarif import render_sarif

RAISES = model("1 / 0")
TWO_FAULTS = model("torch.where(x == x, x * (3 if x.is_contiguous() else 2), 0)")


@pytest.fixture(scope="module")
def report():
    return check(TRIPLE, TWO_FAULTS, gates="CMP-01,EXC-01,LAY-01", accept={"lost-nan": "inputs are checked first"})


def sarif_of(report):
    (run,) = json.loads(render_sarif(report, "1"))["runs"]
    return run


def test_the_text_gives_levels_and_what_was_declared_and_accepted(report):
    failure, warning, notes = str(report).split("\n\n")
    assert "= level: drop-in\n" in failure and 'does not promise this, declare layouts="dense"' in failure
    assert "= level: general\n   = accepted: inputs are checked first" in warning and "declare " not in warning
    assert notes.startswith('note: declared: accept={"lost-nan": "inputs are checked first"}\n')
    assert notes.endswith(" s)  holds general; drop-in was asked")
    assert str(dataclasses.replace(report, holds=None)).endswith("holds no level; drop-in was asked")
    assert str(dataclasses.replace(report, level="general")).endswith(" s)  holds general")


def test_junit_and_the_brief_give_levels(report):
    suite = ElementTree.fromstring(render_junit(report))[0]
    properties = {one.get("name"): one.get("value") for one in suite.iter("property")}
    assert (properties["level"], properties["holds"]) == ("drop-in", "general") and "lost-nan" in properties["contract"]
    assert "level: drop-in" in suite.find("testcase[@name='LAY-01']/failure").text
    assert "accepted: inputs are checked first" in suite.find("testcase[@name='EXC-01']/system-out").text
    assert render_brief(report).startswith("[LAY-01] the kernel gives a wrong value (wrong-value, at level drop-in)\n")


def test_sarif_has_a_result_for_each_cause_and_suppresses_what_is_accepted(report):
    run = sarif_of(report)
    results = [
        (one["ruleId"], one["level"], one["properties"]["level"], one.get("suppressions")) for one in run["results"]
    ]
    suppression = {"kind": "external", "justification": "inputs are checked first"}
    assert results == [("wrong-value", "error", "drop-in", None), ("lost-nan", "warning", "general", [suppression])]
    assert {rule["id"] for rule in run["tool"]["driver"]["rules"]} == {"wrong-value", "lost-nan"}
    assert run["invocations"][0]["executionSuccessful"] and run["properties"]["holds"] == "general"
    assert len(annotations_of(report)) == 1


def test_what_cannot_be_judged_does_not_read_as_a_pass():
    report = check(problem("x * 0"), model("x * 0"), gates="CMP-01")
    (invocation,) = sarif_of(report)["invocations"]
    assert not invocation["executionSuccessful"] and "constant" in str(invocation["toolExecutionNotifications"][0])
    assert re.fullmatch(r"::error title=warpvet::<kernel> could not be judged: .*constant.*", *annotations_of(report))


@pytest.mark.parametrize("form", ["sarif", "json", "junit"])
def test_on_github_annotations_stay_out_of_stdout_and_paths_start_at_the_checkout(form, tmp_path, monkeypatch, capfd):
    (tmp_path / "my kernels").mkdir()
    monkeypatch.chdir(tmp_path / "my kernels")
    monkeypatch.setattr(signal, "signal", lambda *handler: None)
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))
    Path("problem.py").write_text(TRIPLE)
    Path("a,b.py").write_text(RAISES)
    assert cli.main(["check", "problem.py", "a,b.py", "--device", "cpu", "--gates", "CMP-01", "--format", form]) == 1
    out, err = capfd.readouterr()
    line = line_with(RAISES, "1 / 0")
    assert re.fullmatch(
        rf"::error file=my kernels/a%2Cb.py,line={line},title=warpvet CMP-01 \(raises\)::.*%0A.*\n", err
    )
    parsed = ElementTree.fromstring(out) if form == "junit" else json.loads(out)
    if form == "sarif":
        region = {"startLine": line, "snippet": {"text": "return 1 / 0"}}
        location = {"artifactLocation": {"uri": "my%20kernels/a%2Cb.py"}, "region": region}
        assert parsed["version"] == "2.1.0"
        assert parsed["runs"][0]["results"][0]["locations"] == [{"physicalLocation": location}]


@settings(derandomize=True, deadline=None)
@given(st.text(min_size=1))
@example("\n::stop-commands::x\r%0A,line=9::{0}[here](https://example.invalid)\0")
def test_a_kernels_text_stays_text(report, text):
    finding = dataclasses.replace(report.findings[-1], file=text, line=3, source_line=text, detail=text)
    hostile = dataclasses.replace(report, findings=[finding])
    (annotation,) = annotations_of(hostile)
    _, command, message = annotation.split("::", 2)
    assert annotation.isprintable() and re.fullmatch("error (file=[^,]*,)?line=3,title=[^,]*", command)
    assert not text.isprintable() or text in urllib.parse.unquote(message)
    (result,) = sarif_of(hostile)["results"]
    assert not re.search(r"[{}]|\]\(", result["message"]["text"].replace("{{", "").replace("}}", ""))
    assert re.fullmatch(r"(file://)?[\w./%~-]*", result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"])


@pytest.mark.parametrize("name", [*LEVELS, *WORDS])
def test_every_level_and_word_is_explained(name):
    assert explain(name).startswith(f"{name}: ") and f"\n  {name} " in explain(None)
    assert explain(name.replace("_", "-").upper()) == explain(name)
