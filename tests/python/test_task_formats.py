"""The tasks of GPU MODE, FlashInfer-Bench, SOL-ExecBench and Sakana, judged from their own files."""

import ast
import json
import os
import sqlite3
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROWS, check, failing_kinds, line_with
from task_samples import (
    CONFIGS,
    CUDA,
    DEFINITION,
    FLASHINFER,
    GPU_MODE,
    SAKANA,
    SOL_EXECBENCH,
    STORED_INDICES,
    WORKLOADS,
    lines,
    solution,
    submission,
    write,
)

import warpvet
from warpvet import formats
from warpvet.audit.operators import operator_class
from warpvet.contract import declared_in
from warpvet.formats.corpora import read_corpus
from warpvet.formats.tasks.cases import conditions
from warpvet.formats.tasks.parameters import count_parameters
from warpvet.source import Source, read_text

slow = pytest.mark.slow
DEFINITION_FILE = "definitions/scale/scale_w48.json"


def convert(problem, kernel="pass\n"):
    return formats.convert(formats.read_problem(problem), read_text(kernel, "kernel"))


def forward(result="x * weight + 0.5"):
    return f"def forward(x, weight):\n    return {result}\n"


def backward(of_weight="(incoming * x).sum(0)"):
    return f"def backward(incoming, x, weight):\n    return incoming * weight, {of_weight}\n"


def returning(result):
    return f"def run(x, picks):\n    return {result}\n"


# The task's files, the problem, a right solution, and its wrong twin.
PAIRS = {
    "GPU MODE": (GPU_MODE, "scale", submission(), submission("x * weight.roll(1) + 0.5")),
    "SOL-ExecBench": (SOL_EXECBENCH, "scale", solution(), solution("x.float() * widen(weight) + 0.5")),
    "FlashInfer-Bench": (FLASHINFER, DEFINITION_FILE, solution(), solution("x.float() * widen(weight).abs() + shift")),
    "stored indices": (
        STORED_INDICES,
        "definitions/pick.json",
        returning("x[[8, 0, 5]] * 2"),
        returning("x[[7, 0, 5]] * 2"),
    ),
    "Sakana": (SAKANA, "scale", forward(), forward("x * weight")),
    "Sakana's backward": (SAKANA, "scale/func_backward.py", backward(), backward("(incoming * x)[1:].sum(0)")),
}
QUICK = ("GPU MODE", "SOL-ExecBench", "Sakana")


@pytest.mark.parametrize("name", [pytest.param(name, marks=() if name in QUICK else slow) for name in PAIRS])
def test_a_right_solution_passes_and_its_twin_fails(name, tmp_path):
    files, problem, *twins = PAIRS[name]
    write(tmp_path, files | dict(zip(("right", "wrong"), twins, strict=True)))
    gates = {"gates": "CMP-01,MEM-03"} if name in QUICK else {}
    right = check(tmp_path / problem, tmp_path / "right", **gates)
    assert right.verdict == "pass", str(right)
    wrong = check(tmp_path / problem, tmp_path / "wrong", fail_fast=True, **gates)
    assert failing_kinds(wrong) in ({"wrong-value"}, {"wrong-gradient"}), str(wrong)


@pytest.mark.parametrize(
    ("files", "problem", "words"),
    [
        (
            GPU_MODE,
            "scale/reference.py",
            {"may_overwrite": ["y"], "requires": ["3 <= rows <= 20", "32 <= width <= 96", "width % 16 == 0"]},
        ),
        (FLASHINFER, DEFINITION_FILE, {"requires": ["width == 48", "rows >= 1"]}),
        (STORED_INDICES, "definitions/pick.json", {"fixed": ["picks"], "requires": ["rows == 9", "count == 3"]}),
        (SAKANA, "scale", {"requires": ["width == 48", "3 <= rows <= 20"]}),
    ],
)
def test_what_a_task_states_is_its_contract(files, problem, words, tmp_path):
    pair = convert(write(tmp_path, files) / problem)
    assert declared_in(pair.problem.text) == {"dtypes": ["stated"], "layouts": ["dense"]} | words


@slow
@pytest.mark.parametrize(
    ("condition", "verdict"),
    [
        ("x.size(1) % 16 or len(x) < 3 or x.dtype != y.float().dtype or not x.is_contiguous()", "pass"),
        ("x.size(1) % 32", "fail"),
    ],
)
def test_a_solution_is_held_to_the_tasks_cases_and_to_no_more(condition, verdict, tmp_path):
    kernel = submission(f"x * weight + (9 if {condition} else 0.5)")
    assert check(write(tmp_path, GPU_MODE) / "scale", kernel).verdict == verdict


@slow
def test_a_solution_must_write_all_of_the_buffer_that_it_is_given(tmp_path):
    kernel = submission("y + x * weight + 0.5")
    assert check(write(tmp_path, GPU_MODE) / "scale", kernel, fail_fast=True).verdict == "fail"


@slow
def test_a_finding_has_the_solutions_own_line_and_its_replay_takes_a_mended_solution(tmp_path):
    broken = submission("x * weight + missing")
    write(tmp_path, GPU_MODE | {"broken.py": broken, "mended.py": submission()})

    def run(*arguments):
        command = [sys.executable, "-m", "warpvet", *arguments, "--device", "cpu", "--format", "json"]
        return json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, check=False).stdout)

    finding = run("check", "scale", "broken.py", "--fail-fast")["findings"][0]
    assert finding["line"] == line_with(broken, "missing")
    (tmp_path / "scale/reference.py").unlink()
    assert run("replay", finding["replay"])["verdict"] == "fail"
    assert run("replay", finding["replay"], "--kernel", "mended.py")["verdict"] == "pass"


@pytest.mark.parametrize(
    ("files", "usual", "case", "rows"), [(GPU_MODE, 20, 2, 8), (SOL_EXECBENCH, 20, 1, 4), (SAKANA, 20, 2, 3)]
)
def test_another_case_may_be_the_stated_one(files, usual, case, rows, tmp_path):
    def text(case):
        return formats.convert(
            formats.read_problem(write(tmp_path, files) / "scale", case), Source("", "")
        ).problem.text

    assert f"\nrows = {usual}\n" in text(None) and f"\nrows = {rows}\n" in text(case)
    with pytest.raises(warpvet.UsageError, match=r"has the cases 1 to \d, and no case 9"):
        text(9)


def test_a_problem_with_no_cases_takes_no_choice_of_one():
    with pytest.raises(warpvet.UsageError, match="no task that lists any"):
        check("import torch\n", "import torch\n", case=1)


@given(st.lists(st.integers(1, 4096), min_size=1, max_size=6))
@settings(derandomize=True, deadline=None)
def test_every_listed_case_meets_the_conditions(sizes):
    listed = [{"n": size} for size in sizes]
    for condition in conditions(listed, listed[0]):
        assert all(eval(condition, {"is_power_of_two": lambda n: n.bit_count() == 1} | case) for case in listed)


def test_cuda_keeps_its_text_and_its_line_numbers(tmp_path):
    for cuda in (CUDA, CUDA.replace("'''", "")):
        write(tmp_path, SAKANA | {"kernel.cu": cuda})
        text = convert(tmp_path / "scale", tmp_path / "kernel.cu").kernel.text
        assert ast.literal_eval(ast.parse(text).body[0].value) == cuda + "\n"
        assert line_with(text, "if (i < count)") == line_with(cuda, "if (i < count)")


def test_no_file_of_a_task_is_run_as_it_is_read(tmp_path):
    trap = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    definition = DEFINITION | {"reference": trap + DEFINITION["reference"], "constraints": [trap]}
    for index, files in enumerate([GPU_MODE, SAKANA, SOL_EXECBENCH | {"scale/definition.json": definition}]):
        files = {name: trap + text if name.endswith(".py") else text for name, text in files.items()}
        assert "class ModelNew" in convert(write(tmp_path / str(index), files) / "scale", trap).kernel.text
    assert not (tmp_path / "ran").exists()


def yml(old, new):
    return GPU_MODE | {"scale/task.yml": GPU_MODE["scale/task.yml"].replace(old, new)}


def reference(old, new):
    return GPU_MODE | {"scale/reference.py": GPU_MODE["scale/reference.py"].replace(old, new)}


def definition(**fields):
    return SOL_EXECBENCH | {"scale/definition.json": DEFINITION | fields}


def workload(**fields):
    return SOL_EXECBENCH | {"scale/workload.jsonl": lines([WORKLOADS[0], WORKLOADS[1] | fields])}


def stored(path):
    origin = {"type": "safetensors", "path": path, "tensor_key": "x"}
    inputs = DEFINITION["inputs"] | {"x": {"shape": ["rows", "width"], "dtype": "int8"}}
    return workload(inputs={"x": origin}) | {"scale/definition.json": DEFINITION | {"inputs": inputs}}


def configs(**fields):
    return SAKANA | {"scale/config_forward.json": CONFIGS | fields}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (yml("tests:", "test:"), r"task\.yml: tests: field required"),
        (yml('"rows": 8, ', ""), r"task\.yml: tests\.1\.rows: it is missing"),
        (yml('"rows": 20', '"rows": 20, "depth": 1'), r"task\.yml: benchmarks\.0\.depth: generate_input takes no"),
        (yml('"rows": 20', '"rows": {}'), r"task\.yml: benchmarks\.0\.rows: it must be a finite number"),
        (yml("../utils.py", "utils.py"), r"task\.yml: files\.2\.source: there is no file utils\.py"),
        (yml("../utils.py", "../../../utils.py"), r"task\.yml: files\.2\.source: .* lies outside"),
        (yml("../utils.py", "task.yml"), r"task\.yml: files\.2\.source: task\.yml is not a Python file"),
        (yml('"py"', '"py"\nmulti_gpu: true'), r"task\.yml: multi_gpu: "),
        (yml("lang: ", "lang: ["), r"task\.yml: it is not YAML: .*line 6"),
        (yml('"py"', "!!python/name:os.getcwd"), r"task\.yml: it is not YAML"),
        (reference("def ref_kernel", "def kernel"), r"reference\.py: ref_kernel: there is no such function"),
        (
            reference("check_implementation = make", "def check_implementation(data, output): pass\nmake"),
            r"reference\.py: check_implementation: it never calls ref_kernel",
        ),
        (SOL_EXECBENCH | {"scale/definition.json": '{"name": '}, r"definition\.json: it is not JSON: .*line 1"),
        (SOL_EXECBENCH | {"scale/definition.json": {"a": 1}}, r"definition\.json is no problem .*GPU MODE.*Sakana"),
        (definition(inputs={"x": {"shape": ["n"], "dtype": "bool"}}), r"json: inputs\.x\.shape: n is not an axis"),
        (definition(inputs={"x": {"shape": [], "dtype": "fp16"}}), r"json: inputs\.x\.dtype: .*'float16'"),
        (definition(axes={"rows": {"type": "const"}}), r"definition\.json: axes\.rows\.value: "),
        (definition(axes={"a b": {"type": "var"}}), r"definition\.json: axes\.a b.*cannot be the name"),
        (
            definition(axes=DEFINITION["axes"] | {"count": {"type": "expr", "expression": "count + 1"}}),
            r"definition\.json: axes\.count\.expression: it depends on itself",
        ),
        (definition(constraints=["rows is large enough"]), r"definition\.json: constraints\.0: "),
        (definition(reference="def go(): pass"), r"definition\.json: reference: .* no function run"),
        (definition(reference="def run(x): pass"), r"definition\.json: reference: run takes 1 of the 3 inputs"),
        ({"scale/definition.json": DEFINITION}, r"definition\.json: the workloads .* no .*workload\.jsonl"),
        (workload(axes={}), r"workload\.jsonl, line 2: axes\.rows: it is missing"),
        (workload(axes={"rows": -1}), r"workload\.jsonl, line 2: axes\.rows: "),
        (workload(inputs={"shift": {"type": "scalar"}}), r"workload\.jsonl, line 2: inputs\.shift\.value: "),
        (stored("../beside") | {"beside": "x"}, r"line 2: inputs\.x\.path: \.\./beside lies outside"),
        (stored("blob") | {"scale/blob": "version https://git-lfs"}, r"line 2: inputs\.x\.path: .*git lfs pull"),
        (stored("blob") | {"scale/blob": "text"}, r"line 2: inputs\.x\.path: blob is not a safetensors file"),
        (configs(single_init_configs=[]), r"config_forward\.json: single_init_configs: "),
        (configs(multi_input_configs=[{"n": 1}]), r"json: multi_input_configs\.0\.n: get_inputs takes no such"),
        ({"scale/notes.txt": ""}, r"folder with no task in it.*KernelBench.*FlashInfer-Bench"),
    ],
)
def test_a_malformed_task_is_refused_by_its_file_and_field(files, message, tmp_path):
    with pytest.raises(warpvet.UsageError, match=message):
        convert(write(tmp_path / "tasks", files) / "scale")


@pytest.mark.parametrize(
    "outputs, message",
    [
        ({"y": {"shape": ["count"], "dtype": "float16"}}, r"outputs\.y\.dtype: it is torch.float16, .* torch.float32"),
        ({"y": {"shape": ["rows"], "dtype": "float32"}}, r"outputs\.y\.shape: it is \[20\], .* \[960\]"),
        ({}, r"outputs: it lists 0, and the reference gives 1"),
    ],
)
def test_outputs_that_the_reference_does_not_give_are_not_blamed_on_the_solution(outputs, message, tmp_path):
    write(tmp_path, definition(outputs=outputs) | {"solution.json": solution()})
    with pytest.raises(warpvet.UsageError, match=rf"definition\.json: {message}"):
        check(tmp_path / "scale", tmp_path / "solution.json", gates="CMP-01")


def test_a_broken_reference_is_placed_in_its_own_file(tmp_path):
    broken = definition(reference="def run(x, weight, shift):\n    return x.lost\n")
    write(tmp_path, broken | {"solution.json": solution()})
    report = check(tmp_path / "scale", tmp_path / "solution.json", gates="CMP-01")
    assert report.verdict == "inconclusive" and "(line 2 of definition_reference.py)" in str(report)


def test_a_link_leads_no_further_than_a_path_may(tmp_path):
    folder = write(tmp_path / "a/tasks", GPU_MODE)
    (folder / "utils.py").rename(tmp_path / "private.py")
    os.symlink(tmp_path / "private.py", folder / "utils.py")
    with pytest.raises(warpvet.UsageError, match="lies outside"):
        convert(folder / "scale")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (solution() | {"definition": "other"}, "definition: it solves other"),
        (solution(entry_point="main.py"), r"spec\.entry_point: "),
        (solution(entry_point="lost.py::go"), r"spec\.entry_point: lost\.py is not among the sources"),
        (solution() | {"sources": [{"path": "../main.py", "content": ""}]}, r"sources\.0\.path: "),
        (
            solution(language="cuda", entry_point="a.cu::go") | {"sources": [{"path": "a.cu", "content": ""}]},
            r"spec\.binding: .*tvm-ffi",
        ),
    ],
)
def test_a_malformed_solution_is_refused_by_its_file_and_field(given, message, tmp_path):
    write(tmp_path, SOL_EXECBENCH | {"solution.json": given})
    with pytest.raises(warpvet.UsageError, match=rf"solution\.json: {message}"):
        convert(tmp_path / "scale", tmp_path / "solution.json")


SCALED = "(x.float() * weight.float() + shift).flatten()"
STYLES = {
    "returns": f"def go(x, weight, shift):\n    return {SCALED}",
    "fills": f"def go(x, weight, shift, y):\n    y.copy_({SCALED})",
    "a pack that returns": f"def go(*given):\n    x, weight, shift = given\n    return {SCALED}",
    "a pack that fills": f"def go(*given):\n    x, weight, shift, y = given\n    y.copy_({SCALED})",
    "fills if it can": f"def go(x, weight, shift, y=None):\n    y is None or y.copy_({SCALED})",
}


def check_solution(text, folder):
    given = solution()
    given["sources"][0]["content"] = text
    write(folder, SOL_EXECBENCH | {"solution.json": given})
    return check(folder / "scale", folder / "solution.json", gates="CMP-01", fail_fast=True)


@pytest.mark.parametrize("style", STYLES)
def test_a_solution_that_names_no_style_is_judged_in_its_own(style, tmp_path):
    assert check_solution(STYLES[style], tmp_path).verdict == "pass"


@pytest.mark.parametrize("style", ["a pack that returns", "a pack that fills"])
def test_a_solution_of_either_style_fails_for_its_own_fault(style, tmp_path):
    assert failing_kinds(check_solution(STYLES[style].replace("+ shift", "- shift"), tmp_path)) == {"wrong-value"}
    assert "floot" in str(check_solution(STYLES[style].replace("x.float", "x.floot"), tmp_path))


@pytest.mark.parametrize(
    "parameters, count",
    [
        ("", 0),
        ("void", 0),
        ("at::Tensor x, // The rows, dense.\n std::array<at::Tensor, 1> weight, double shift", 3),
        ("std::map<int, std::pair<int, std::array<int, 2>>> x, /* a, b */ double shift", 2),
        ("std::function<void(int, int)> x, const float (&weights)[2], int args", 3),
        ("py::args x, py::kwargs weight", None),
        ("at::Tensor x, at::Tensor y = {}", None),
        ("Tensors... all", None),
        ("at::Tensor x, (", None),
    ],
)
def test_the_parameters_of_cpp_are_counted_or_left_open(parameters, count):
    around = '// go(x) {\nauto text = "go(x) {";\nvoid other() { if (go(1, 2, 3, 4, 5)) {} }\n'
    assert count_parameters(f"{around}auto go({parameters}) -> at::Tensor {{ return x; }}", "go") == count


@pytest.mark.parametrize("more, is_given_outputs", [("", False), (", at::Tensor y", True)])
def test_cpp_that_names_no_style_is_judged_by_its_parameters(more, is_given_outputs, tmp_path):
    content = f"at::Tensor go(at::Tensor x, std::pair<int, std::array<at::Tensor, 1>> weight, double shift{more}) {{}}"
    given = solution(entry_point="main.cpp::go") | {"sources": [{"path": "main.cpp", "content": content}]}
    write(tmp_path, SOL_EXECBENCH | {"solution.json": given})
    assert ("*_outputs" in convert(tmp_path / "scale", tmp_path / "solution.json").kernel.text) == is_given_outputs


IN_OBJECTS = """\
import dataclasses, torch

@dataclasses.dataclass(frozen=True, slots=True)
class Settings:
    shift: float
    weight: torch.Tensor

class Cache(torch.nn.Module):
    def __init__(self, rows, width):
        super().__init__()
        self.register_buffer("rows", torch.randn(rows, width, device="cuda"))
        self.length = 1

    def forward(self, row):
        self.rows[self.length], self.length = row, self.length + 1
        return self.rows

def generate_input(rows, width, seed):
    return Settings(0.5, torch.randn(width, device="cuda")), torch.randn(width, device="cuda"), Cache(rows, width)

def ref_kernel(data):
    settings, x, cache = data
    return cache(x) * settings.weight + settings.shift
"""


@pytest.mark.parametrize(
    "weight, kinds", [("settings.weight", set()), ("settings.weight.clamp(-9, 9)", {"wrong-value"})]
)
def test_tensors_in_a_tasks_own_objects_are_inputs_like_any_other(weight, kinds, device, tmp_path):
    text = f"def custom_kernel(data):\n    settings, x, cache = data\n    return cache(x) * {weight} + settings.shift\n"
    write(tmp_path, GPU_MODE | {"scale/reference.py": IN_OBJECTS, "submission.py": text})
    report = check(tmp_path / "scale", tmp_path / "submission.py", device, gates="CMP-01,CMP-03,MEM-03", fail_fast=True)
    assert (report.verdict, failing_kinds(report)) == ("fail" if kinds else "pass", kinds), str(report)


def test_python_of_no_format_is_told_the_formats():
    assert "GPU MODE's task.yml" in check("import torch\n", "import torch\n").reason


@pytest.mark.parametrize("files", [GPU_MODE, SOL_EXECBENCH, SAKANA])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them_give_the_same_problem(files, encoding, tmp_path):
    saved = {name: text.replace("\n", "\r\n").encode(encoding) for name, text in files.items()}
    clean, other = (convert(write(tmp_path / str(at), one) / "scale") for at, one in enumerate([files, saved]))
    assert clean.problem.text == other.problem.text


def tree(tmp_path):
    correct, wrong = "scale/solutions/correct/a.py", "scale/solutions/wrong/b.py"
    write(tmp_path / "tree/mode", GPU_MODE | {correct: submission(), wrong: submission("x * weight")})
    write(tmp_path / "tree/sol", SOL_EXECBENCH | {"scale/solution.json": solution(), "scale/solution_2.json": "{"})
    return write(tmp_path / "tree/trace", FLASHINFER | {"solutions/someone/first.json": solution()}).parent


def test_a_tree_of_tasks_is_a_corpus_in_which_a_bad_solution_costs_no_other(tmp_path):
    rows = {row.id: row for row in read_corpus(tree(tmp_path), None, print)}
    assert {name: (row.accepted, row.cause is None) for name, row in rows.items()} == {
        "tree/mode/scale/solutions/correct/a.py": (True, True),
        "tree/mode/scale/solutions/wrong/b.py": (False, True),
        "tree/sol/scale/solution.json": (None, True),
        "tree/sol/scale/solution_2.json": (None, False),
        "tree/trace/solutions/someone/first.json": (None, True),
    }
    assert "solution_2.json: it is not JSON" in rows["tree/sol/scale/solution_2.json"].cause
    for row in (row for row in rows.values() if row.cause is None):
        assert formats.convert(Source("", row.problem), Source("", row.kernel)).kernel.text == row.kernel


def test_solutions_find_their_tasks_under_problems_by_name(tmp_path):
    summing = SAKANA["scale/func_forward.py"].replace("x * weight + 0.5", "(x * weight).sum(1)")
    write(tmp_path / "tasks", SAKANA | {"total/func_forward.py": summing})
    write(tmp_path / "best", {f"{name}/forward/kernel.cu": CUDA for name in ("lost", "scale", "total")})
    lost, scale, total = read_corpus(tmp_path / "best", tmp_path / "tasks", print)
    assert "its task is missing" in lost.cause
    assert (operator_class(scale.problem), operator_class(total.problem)) == ("other", "reduction")


@slow
def test_an_audit_judges_a_tree_of_tasks(tmp_path):
    command = [sys.executable, "-m", "warpvet", "audit", tree(tmp_path), "--db", tmp_path / "audit.db"]
    subprocess.run([*command, "--device", "cpu", "--allow", "no-kernel", "--gates", "CMP-01"], check=True)
    query = "SELECT verdict FROM rows LEFT JOIN results USING (pair) ORDER BY id"
    verdicts = [verdict for (verdict,) in sqlite3.connect(tmp_path / "audit.db").execute(query)]
    assert verdicts == ["pass", "fail", "pass", None, "pass"]


def test_a_finding_in_another_file_of_a_solution_is_placed_in_its_json(tmp_path):
    helper = ROWS.replace("at * step, at < n)", "at * step)") + "def widen(w):\n    return scaled(w.float()[None], 1)\n"
    broken = solution()
    broken["sources"][1]["content"] = "import torch\n" + helper
    write(tmp_path, SOL_EXECBENCH | {"solution.json": broken})
    report = check(tmp_path / "scale", tmp_path / "solution.json", "sim", level="stated", fail_fast=True)
    finding = next(one for one in report.findings if one.kind == "out-of-bounds")
    assert (finding.file, finding.line) == (f"{tmp_path}/solution.json#helper.py", line_with(helper, "tl.load") + 1)


def test_a_message_names_a_solutions_file_by_its_own_path(tmp_path):
    broken = solution()
    broken["sources"][1]["content"] = "raise ValueError(__file__)\n"
    write(tmp_path, SOL_EXECBENCH | {"solution.json": broken})
    finding = check(tmp_path / "scale", tmp_path / "solution.json", gates="CMP-01").findings[0]
    assert finding.detail == "ValueError: helper.py"


def test_no_finding_is_placed_in_the_lines_that_wrap_a_solution(tmp_path):
    write(tmp_path, SOL_EXECBENCH | {"solution.json": solution(entry_point="main.py::missing")})
    finding = check(tmp_path / "scale", tmp_path / "solution.json", gates="CMP-01").findings[0]
    assert (finding.kind, finding.line, finding.source_line) == ("does-not-load", None, None)


@slow
def test_a_cuda_solution_fails_at_its_own_line(tmp_path):
    cuda = CUDA.replace("i < count", "i <= count")
    write(tmp_path, SAKANA | {"kernel.cu": cuda})
    report = warpvet.check(tmp_path / "scale", tmp_path / "kernel.cu", device="sim", level="stated", fail_fast=True)
    if "was not found" in (report.reason or ""):
        pytest.skip(report.reason)
    finding = next(one for one in report.findings if one.severity == "fail")
    assert (finding.file, finding.line) == (None, line_with(cuda, "i <= count")), str(report)
