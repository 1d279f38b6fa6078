import functools
import gzip
import json
import os

import pyarrow
import pyarrow.parquet
import pytest
from corpora import RIGHT, TRIPLE, WRONG, problem
from hypothesis import given, settings
from hypothesis import strategies as st

from warpvet import UsageError
from warpvet.audit.operators import operator_class
from warpvet.formats.corpora import read_corpus
from warpvet.formats.corpora.rows import Row

GOOD = {"id": "good", "problem": TRIPLE, "kernel": RIGHT}


def read(path, problems=None, warn=pytest.fail):
    return list(read_corpus(path, problems, warn))


def read_lines(folder, *lines):
    path = folder / "rows.jsonl"
    path.write_bytes(b"\n".join(line if isinstance(line, bytes) else json.dumps(line).encode() for line in lines))
    return read(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\n\n"])
def test_json_lines_as_other_systems_save_them(tmp_path, encoding, newline):
    rows = [GOOD | {"id": "Åsa é", "accepted": True}, GOOD | {"id": 7, "kernel": WRONG.replace("\n", "\r\n")}]
    (tmp_path / "rows").write_bytes(newline.join(json.dumps(row, ensure_ascii=False) for row in rows).encode(encoding))
    assert read(tmp_path / "rows") == [Row("Åsa é", TRIPLE, RIGHT, True), Row("7", TRIPLE, WRONG)]


@pytest.mark.parametrize(
    "line, name, cause",
    [
        (b'{"id": "cut', "line 1", "not JSON: Unterminated string"),
        (b"\x00\xff\xfe", "line 1", "not JSON"),
        (b"[1]", "line 1", "must be a JSON object, not list"),
        pytest.param(b"[" * 200_000, "line 1", "nested too deeply", id="deep"),
        pytest.param(b"x" * (17 << 20), "line 1", "limit of 16 MiB", id="long"),
        ({"id": "a", "kernel": RIGHT}, "a", "line 1: it has no problem"),
        (GOOD | {"id": "a", "kernel": " \n"}, "a", "the kernel is empty"),
        (GOOD | {"id": "a", "kernel": ["x"]}, "a", "must be source text, not list"),
        (GOOD | {"id": "a", "kernel": "runs/k.py"}, "a", "not the name of a file"),
        (GOOD | {"id": "a", "kernel": "#" * (2 << 20)}, "a", "limit of 1 MiB"),
        (GOOD | {"id": "a", "accepted": "maybe"}, "a", "accepted must be true, false or null, not 'maybe'"),
    ],
)
def test_a_bad_line_keeps_its_cause_and_costs_no_other(tmp_path, line, name, cause):
    bad, good = read_lines(tmp_path, line, GOOD)
    assert bad.id == name and cause in bad.cause
    assert good == Row("good", TRIPLE, RIGHT)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("shape", ["lines", "array", "indented array"])
def test_json_rows_may_be_an_array_or_gzipped(tmp_path, pack, encoding, shape):
    rows = [GOOD | {"id": "café"}, 7, GOOD | {"kernel": WRONG}]
    dump = functools.partial(json.dumps, ensure_ascii=False, indent=2 if shape == "indented array" else None)
    text = "\n".join(map(dump, rows)) if shape == "lines" else dump(rows)
    (tmp_path / "rows").write_bytes(pack(text.encode(encoding)))
    first, bad, last = read(tmp_path / "rows")
    assert [first, last] == [Row("café", TRIPLE, RIGHT), Row("good", TRIPLE, WRONG)] and "not int" in bad.cause


def test_a_run_folder_with_none_of_its_problems_is_refused(run):
    with pytest.raises(UsageError, match="no row of .* can be read; .*: its problem is missing"):
        read(run, run)


def test_accepted_as_other_tools_write_it(tmp_path):
    rows = read_lines(tmp_path, *(GOOD | {"accepted": flag} for flag in (True, "False", 1, 0.0, None)))
    assert [row.accepted for row in rows] == [True, False, True, False, None]


def test_rows_with_one_id_or_none_are_all_kept(tmp_path):
    rows = read_lines(tmp_path, GOOD, GOOD | {"id": "good#2"}, GOOD, GOOD | {"id": None})
    assert [row.id for row in rows] == ["good", "good#2", "good#3", "line 4"]


values = st.none() | st.integers() | st.floats() | st.text(st.characters(), max_size=8) | st.lists(st.none())
lines = st.dictionaries(st.sampled_from(["id", "problem", "kernel", "accepted"]), values) | st.binary(max_size=8).map(
    lambda data: b"?" + data.replace(b"\n", b"").replace(b"\r", b"")
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(lines, max_size=6))
def test_every_line_becomes_one_row_that_can_be_stored(tmp_path_factory, others):
    rows = read_lines(tmp_path_factory.mktemp("lines"), *others, GOOD)
    assert len({row.id for row in rows}) == len(rows) == len(others) + 1
    for row in rows:
        assert (row.cause is None) == bool(row.problem.encode() and row.kernel.encode()) and row.id.encode()


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "is empty"),
        (b"\n \n", "is empty"),
        (RIGHT.encode(), "one JSON object a line, with the keys problem and kernel; line 1"),
        (b" [ ]", "is empty"),
        (json.dumps([GOOD, GOOD], indent=1).encode()[:-9], "as a JSON array: it is not JSON: .* at line 10"),
        pytest.param(gzip.compress(json.dumps(GOOD).encode())[:-20], "damaged gzip file", id="cut gzip"),
        (b'{"ref": "a", "code": "b"}\n' * 2, "no row .* expected the keys problem and kernel, found ref, code"),
        (b'[{"problem": "a", "code": "b"}]', "row 1: it has no kernel; expected .* found problem, code"),
        (b'{"problem": "p.py", "kernel": "k.py"}', "no row .* not the name of a file"),
        (b"PAR1 cut short", "as parquet"),
    ],
)
def test_what_is_no_corpus_is_refused(tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        read(tmp_path / "file")


@pytest.fixture
def run(tmp_path):
    (tmp_path / "bench/level1").mkdir(parents=True)
    (tmp_path / "bench/level1/1_Triple.py").write_text(TRIPLE)
    (tmp_path / "bench/level1/10_Other.py").write_text(problem("x + 1"))
    (tmp_path / "run").mkdir()
    for number, sample, text in [(10, 0, WRONG), (1, 0, RIGHT), (1, 1, ""), (2, 0, RIGHT)]:
        (tmp_path / f"run/level_1_problem_{number}_sample_{sample}_kernel.py").write_text(text)
    (tmp_path / "run/generation_config.yaml").write_text("level: 1\n")
    return tmp_path / "run"


@pytest.mark.parametrize("problems", ["bench", "bench/level1"])
def test_a_run_folder(run, problems):
    results = {"1": [{"sample_id": 0, "correctness": True}], "10": {"sample_id": 0, "correctness": False}}
    (run / "eval_results.json").write_text(json.dumps(results))
    right, empty, orphan, other = read(run, run.parent / problems)
    assert right == Row("run/level_1_problem_1_sample_0_kernel.py", TRIPLE, RIGHT, True)
    assert other == Row("run/level_1_problem_10_sample_0_kernel.py", problem("x + 1"), WRONG, False)
    assert empty.cause == "the kernel is empty"
    assert "its problem is missing: there is no level1/2_*.py" in orphan.cause


def test_a_problem_is_never_guessed(run):
    (run / "level_2_problem_1_sample_0_kernel.py").write_text(RIGHT)
    (run.parent / "bench/level1/10_Again.py").write_text(TRIPLE)
    *_, doubled, other_level = read(run, run.parent / "bench/level1")
    assert "may be 10_Again.py or 10_Other.py" in doubled.cause and "no level2/1_*.py" in other_level.cause


def test_odd_files_in_a_run_folder(run):
    os.mkfifo(run / "level_1_problem_1_sample_2_kernel.py")
    (run / "level_1_problem_1_sample_3_kernel.py").symlink_to("gone")
    (run / "my_kernel.py").write_text(RIGHT)
    causes = "\n".join(row.cause or "" for row in read(run, run.parent / "bench"))
    assert "is not a file" in causes and "No such file" in causes and "not of the form" in causes


@pytest.mark.parametrize("content", ["{", "[]", '{"1": [{}]}', '{"1": [{"correctness": "false"}]}'])
def test_damaged_verdicts_are_ignored_aloud(run, content):
    (run / "eval_results.json").write_text(content)
    warnings = []
    assert [row.accepted for row in read(run, run.parent / "bench", warnings.append)] == [None] * 4
    assert len(warnings) == 1 and "eval_results.json is ignored" in warnings[0]


def conversation(name, *answers, speedup=1.2):
    messages = [{"role": "assistant", "content": answer} for answer in answers]
    messages.append({"role": "user", "content": "Improve it:\n```python\nclass ModelNew: ...\n```"})
    return {"uuid": name, "original_python_code": TRIPLE, "messages": messages, "final_speedup": speedup}


def write_parquet(path, rows, **options):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path, **options)
    return path


def test_parquet_takes_the_assistants_last_kernel(tmp_path):
    rows = [
        conversation("last", f"```python\n{WRONG}```", f"Better:\n```python\n{RIGHT}```", "I am done."),
        conversation("usage", f"```\n{RIGHT}```\nUse it so:\n```python\nModelNew()(x)\n```", speedup=0.0),
        conversation("unclosed", f"```python\n{RIGHT}", speedup=None),
        conversation("prose", "ModelNew is hard."),
        conversation("null") | {"messages": None},
    ]
    *good, prose, null = read(write_parquet(tmp_path / "rows.parquet", rows))
    assert good == [
        Row("last", TRIPLE, RIGHT, True),
        Row("usage", TRIPLE, RIGHT, False),
        Row("unclosed", TRIPLE, RIGHT),
    ]
    assert prose.cause == "row 4: no code block of the assistant's names ModelNew"
    assert "messages must be a list" in null.cause


def test_parquet_takes_no_draft_and_no_earlier_turn_for_the_answer(tmp_path):
    draft = f"<think>\n```python\n{RIGHT}```\n</think>\n"
    rows = [conversation("draft", draft + WRONG), conversation("turn", f"```python\n{RIGHT}```", WRONG)]
    assert [row.kernel for row in read(write_parquet(tmp_path / "rows.parquet", rows))] == [WRONG, WRONG]


def test_a_damaged_row_group_costs_only_its_rows(tmp_path):
    rows = [conversation(f"k{number}", f"```\n{RIGHT}```") for number in range(6)]
    path = write_parquet(tmp_path / "rows.parquet", rows, row_group_size=2)
    with open(path, "r+b") as file:
        file.seek(pyarrow.parquet.read_metadata(path).row_group(1).column(1).data_page_offset)
        file.write(b"\xff" * 16)
    found = read(path)
    assert [row.id for row in found] == ["k0", "k1", "row 3", "row 4", "k4", "k5"]
    assert "damaged" in found[2].cause and found[4].kernel == RIGHT


def test_another_parquet_names_its_columns(tmp_path):
    with pytest.raises(UsageError, match="no column original_python_code or messages; its columns are code"):
        read(write_parquet(tmp_path / "rows.parquet", [{"code": RIGHT}]))


@pytest.mark.parametrize(
    "expression, expected",
    [
        ("torch.softmax(x @ x.T, -1) @ x", "attention"),
        ("F.scaled_dot_product_attention(x, x, x)", "attention"),
        ("x.cumsum(0)", "scan"),
        ("nn.BatchNorm2d(3)(nn.ConvTranspose2d(3, 3, 1)(x))", "convolution"),
        ("nn.Linear(5, 5)(x).softmax(0)", "matmul"),
        ("F.layer_norm(x, [5])", "norm"),
        ("F.log_softmax(x, 0)", "softmax"),
        ("F.mse_loss(x, x)", "reduction"),
        ("x.relu() * max(1, 2)  # no attention, no matmul", "other"),
        ("(", "other"),
    ],
)
def test_operator_classes(expression, expected):
    assert operator_class(problem(expression, shape="torch.ones(2).cumsum(0).size()")) == expected
