"""The manual's examples run as they are written. `make docs` checks the links of the pages under docs/."""

import glob
import json
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from support import TESTS

import warpvet
from warpvet import cli, formats

ROOT = TESTS.parent


def blocks_of(page):
    tokens = MarkdownIt().parse((ROOT / "docs" / page).read_text())
    return [(token.info, token.content) for token in tokens if token.type == "fence"]


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *handler: None)

    def main(command):
        program, *words = shlex.split(command)
        assert program == "warpvet"
        code = cli.main([match for word in words for match in (glob.glob(word) if "*" in word else [word])])
        return code, capfd.readouterr().out

    return main


def apply_to(path, diff):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert path.read_text().count(old) == 1
    path.write_text(path.read_text().replace(old, new))


def test_the_tutorial(run):
    codes = []
    for language, text in blocks_of("tutorial.md"):
        first, _, rest = text.partition("\n")
        if language == "python":
            Path(first.removeprefix("# ")).write_text(text)
        elif language == "diff":
            apply_to(Path("kernel.py"), text)
        else:
            code, out = run(first.removeprefix("$ "))
            assert re.fullmatch(re.escape(rest).replace(re.escape("..."), ".*"), out, re.DOTALL), out
            codes.append(code)
    assert codes == [1, 0, 0, 1, 0]


def test_the_example_for_a_library(tmp_path):
    (tmp_path / "test_kernels.py").write_text(blocks_of("for-libraries.md")[0][1])
    command = [sys.executable, "-m", "pytest", "--warpvet-device", "sim"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert ended.returncode == 0 and "1 passed" in ended.stdout, ended.stdout


def test_the_example_of_a_simulated_gpu():
    names = {"__name__": "__main__"}
    exec(blocks_of("integrations.md")[0][1], names)
    assert names["report"].verdict == "pass"


def test_a_format_is_one_file_and_one_line(run, monkeypatch):
    names = {}
    exec(blocks_of("adding-a-format.md")[0][1], names)
    monkeypatch.setattr(formats, "PROBLEM_FORMATS", [names["EXPRESSION"], *formats.PROBLEM_FORMATS])
    problem, kernel = '{"expression": "x * 3", "shape": [4, 8]}\n', "def run(x):\n    return x * {}\n"
    assert warpvet.check(problem, kernel.format(3), device="cpu", gates="CMP-01").verdict == "pass"
    rows = [{"problem": text, "kernel": kernel.format(4)} for text in (problem, '{"shape": [4]}')]
    Path("rows.json").write_text(json.dumps(rows))
    assert "1 fail, 1 inconclusive" in run("warpvet audit rows.json --db a.db --device cpu --gates CMP-01")[1]
    assert "needs the fields expression and shape" in run("warpvet report a.db")[1]


@pytest.mark.parametrize("page", ["README.md", "CONTRIBUTING.md", "CHANGELOG.md"])
def test_the_links_of_the_pages_outside_the_site(page):
    inline = [child for token in MarkdownIt().parse((ROOT / page).read_text()) for child in token.children or ()]
    for link in filter(None, (token.attrGet("href") or token.attrGet("src") for token in inline)):
        name, _, anchor = link.partition("#")
        if "://" not in link:
            assert (ROOT / name).exists(), link
        if "://" not in link and anchor:
            headings = re.findall(r"^#+ (.*)", (ROOT / (name or page)).read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], link
