import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import TRIPLE, check, found, model

import warpvet
from warpvet.source import MOST_SOURCE_BYTES, extract_code, read_text, text_of

CLEAN = model('"""Triples."""\nreturn torch.where(x > 0, x * 3, 0)')
IMPORTS, _, CLASS = CLEAN.partition("class ")

WRAPPED = {
    "fenced": f"```python\n{CLEAN}```\n",
    "bare fence": f"```\n{CLEAN}```",
    "tildes": f"~~~py\n{CLEAN}~~~\n",
    "unclosed fence": f"```python\n{CLEAN}",
    "only a closing fence": f"{CLEAN}```\n",
    "fence after words": f"Here it is: ```python\n{CLEAN}```\n",
    "indented fence": "1. The kernel:\n\n   ```python\n"
    + "".join(f"   {line}\n" for line in CLEAN.split("\n"))
    + "   ```\n",
    "prose and fence": f"Here's the kernel:\n\n```python\n{CLEAN}```\n\nIt's 2x faster (I think).\n",
    "prose alone": f"Here's the kernel, from the top:\n\n{CLEAN}\nThis fuses the ops:\n- one pass\n- no copies\n",
    "prose that parses": f"Solution\n\n{CLEAN}\nNote: fused\n",
    "closing fence on the last line": f"```python\n{CLEAN.rstrip()}```\nDone.\n",
    "a list after": f"{CLEAN}\n  - fused multiply\n  - no copies\n",
    "sentences that parse": f"Here is code\n{CLEAN}This is faster\n",
    "sentences like code": f"Speedup = 2x over the baseline.\nfor this problem I did the following:\n{CLEAN}",
    "an excerpt after": f"```python\n{CLEAN}```\nThat is:\n```python\nclass ModelNew(nn.Module): ...\n```\n",
    "all indented": "".join(f"    {line}\n" for line in CLEAN.split("\n")),
    "a draft first": f"```python\n{model('x')}```\nNo, better:\n```python\n{CLEAN}```\n",
    "the reference first": f"```python\n{model('x', name='Model')}```\nbecomes\n```python\n{CLEAN}```\n",
    "usage after": f"```python\n{CLEAN}```\nUse:\n```python\nraise SystemExit(ModelNew())\n```\n```bash\npip x\n```\n",
    "a quoted answer": "".join(f"> {line}\n" for line in f"```python\n{CLEAN}```".split("\n")),
    "a fence indented under words": "So:\n" + "".join(f"    {line}\n" for line in f"```py\n{CLEAN}```".split("\n")),
    "code to the left of its fence": f"1. The kernel:\n   ```python\n{CLEAN}   ```\n2. Done.\n",
    "in tags": f"<answer>\n```python\n{CLEAN}```\n</answer>",
    "a fenced draft in the reasoning": f"<think>\n```python\n{model('x')}```\nNo.\n</think>\n{CLEAN}",
    "reasoning that the prompt began": f"y = max(x, 0)\n{model('x')}</think>\n\n{CLEAN}",
    "a fence left open in the reasoning": f"<think>\n```python\ndef k(x):\nNo.\n</think>\n```python\n{CLEAN}```",
    "reasoning twice": f"<think>a</think>\n```\n{model('x')}```\n<think>b</think>```python\n{CLEAN}```",
    "the tag only mentioned": f"<think>a</think>\n```python\n{CLEAN}```\nI left out `</think>`.",
    "split in two": f"```python\n{IMPORTS}```\nand then\n```python\nclass {CLASS}```\n".replace(
        "import math, os, sys, time", ""
    ),
}
ENCODED = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "latin-1": (CLEAN + "# caf\xe9\n").encode("latin-1"),
    "utf-32": CLEAN.encode("utf-32"),
    "gbk": (CLEAN + "# 每个线程处理一个元素，注意边界\n" * 20).encode("gbk"),
    "all at once": WRAPPED["prose and fence"].replace("\n", "\r\n").encode("utf-8-sig"),
}


def model_of(source):
    (definition,) = (node for node in ast.parse(source).body if isinstance(node, ast.ClassDef))
    return ast.dump(definition)


@pytest.mark.parametrize("form", WRAPPED)
def test_code_is_found_and_keeps_its_line_numbers(form):
    code = extract_code(WRAPPED[form])
    assert model_of(code) == model_of(CLEAN) and "import torch" in code
    for kept, original in zip(code.split("\n"), WRAPPED[form].split("\n"), strict=False):
        assert kept.strip() in ("", original.strip("> ").removesuffix("```"))


@pytest.mark.parametrize("form", ENCODED)
def test_encodings(form, tmp_path):
    (tmp_path / "kernel").write_bytes(ENCODED[form])
    assert model_of(extract_code(read_text(tmp_path / "kernel", "kernel").text)) == model_of(CLEAN)


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\r\ufeff")), st.binary())
def test_unicode_is_read_exactly_and_no_bytes_are_refused(text, data):
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert text_of(f"# {text}".encode(encoding)) == f"# {text}"
    assert isinstance(text_of(data), str)


@pytest.mark.parametrize("later, result", [("return 2", 2), ("...", 1), ("return 2\nprint(k())", 1)])
def test_a_later_block_that_only_revises_a_function_replaces_it(later, result):
    names = {}
    exec(
        extract_code(f"```python\n{CLEAN}def k():\n    return 1\n```\nBetter:\n```python\ndef k():\n    {later}\n```"),
        names,
    )
    assert names["k"]() == result


@pytest.mark.parametrize(
    "text, cause", [(f"<think>\n{CLEAN}", "unclosed <think>"), ('{"cells": [{"cell_type": "code"}]}\n', "notebook")]
)
def test_a_text_with_no_code_to_judge_says_why(text, cause):
    assert cause in check(TRIPLE, text).findings[0].detail


def test_reasoning_that_was_cut_off_is_no_answer():
    assert not extract_code(f"<think>\nLet me try:\n```python\n{CLEAN}```\nBut wait").strip()


@pytest.mark.parametrize("wrap", ["{}", "Here:\n```python\n{}```\nDone.", "Here it is.\n{}It is faster.\n"])
@pytest.mark.parametrize(
    "line", ["!pip install triton", "! pip install 'a", "%pip install x", "%%writefile k.py", "r = !ls"]
)
def test_notebook_lines_are_ignored_but_not_in_a_string(wrap, line):
    string = f'CUDA = """\n{line}\n"""\n'
    code = extract_code(wrap.format(f"{line}\n{IMPORTS}{line}\nif 0:\n    {line}\n{string}class {CLASS}{line}\n"))
    assert model_of(code) == model_of(CLEAN) and string in code


@pytest.mark.parametrize("unit", ["~", "`", "> ", "- ", "[", " ", "a ", "```\n", "</think>", "```\nx{} = y\n```\n"])
def test_a_large_odd_text_is_read(unit):
    """A reader that took cubic time would not end."""
    filler = "".join(unit.format(number) for number in range(100_000 // len(unit)))
    assert model_of(extract_code(f"{filler} see `x`\n\n</think>\n```python\n{CLEAN}```\n")) == model_of(CLEAN)
    if unit != "</think>":
        assert model_of(extract_code(f"```python\n{CLEAN}```\n{filler} see `x`\n")) == model_of(CLEAN)


def test_a_messy_file_gets_the_verdict_of_the_clean_one(tmp_path):
    (tmp_path / "answer").write_bytes(ENCODED["all at once"].replace(b"ModelNew", b"Model"))
    clean, messy = check(TRIPLE, CLEAN), check(f"```python\n{TRIPLE}```\n", tmp_path / "answer")
    assert clean.verdict == messy.verdict == "fail" and found(clean) == found(messy)


def test_a_fence_in_a_docstring_does_not_close_the_block():
    source = model('"""Use:\n```python\nModelNew()(x)\n```\n"""\nreturn x')
    assert extract_code(f"```python\n{source}```").strip() == source.strip()


def test_a_fence_in_a_string_is_no_fence():
    source = CLEAN + 'NOTE = """\n```python\nclass ModelNew: pass\n```\n"""\n'
    assert extract_code(source) == source


@pytest.mark.parametrize("broken", [CLEAN + "    def helper(self:\n", CLEAN + "y = (1,\n", "x = (\n" + CLEAN])
def test_broken_code_is_not_mended(broken):
    with pytest.raises(SyntaxError):
        ast.parse(extract_code(broken))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.sampled_from(["```", "```python", "~~~", "class ModelNew:", "  x", "a b", "import a", ""]) | st.text())
)
def test_no_text_breaks_the_reader_or_adds_lines(lines):
    text = "\n".join(lines)
    assert extract_code(text).count("\n") <= text.count("\n")


def test_a_file_past_the_limit_is_refused(tmp_path):
    (tmp_path / "big.py").write_bytes(b"#" * (MOST_SOURCE_BYTES + 1))
    for path in (tmp_path / "big.py", "/dev/zero"):
        with pytest.raises(warpvet.UsageError, match="1 MiB"):
            read_text(path, "kernel")
