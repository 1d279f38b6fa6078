"""A reduction and a tensor-core product in each language, with their wrong twins. They are in tests/languages."""

import importlib.util

import pytest
from support import TESTS, failing_kinds, problem

import warpvet

PROBLEMS = {
    "row_max": problem("x.amax(-1)", "torch.randn(rows, cols)"),
    "matmul": problem(
        "torch.relu(a @ b)",
        "torch.randn(M, K).half(), torch.randn(K, N).half()",
        "M, K, N = 64, 96, 80",
        arguments="a, b",
    ),
}
PACKAGES = {"helion": "helion", "tilelang": "tilelang", "cute": "nvidia_cutlass_dsl"}
GATES = {"out-of-bounds": "MEM-01", "race": "SYN-01", "lost-nan": "EXC-01"}
KEEPS_NAN = ", propagate_nan=tl.PropagateNan.ALL"
# The kernel, the kind of its twin's fault, what is changed into what, and a part of the line that is then blamed.
TWINS = [
    ("gluon_row_max", "out-of-bounds", ', at < cols, -float("inf")', "", "gl.load(x"),
    ("gluon_row_max", "race", "gl.thread_barrier()", "pass", "partial + row"),
    ("gluon_row_max", "lost-nan", KEEPS_NAN, "", "gl.maximum"),
    ("gluon_matmul", "out-of-bounds", ", (rows < M) & (cols < N))", ")", "gl.store(out"),
    ("gluon_matmul", "race", "hopper.warpgroup_mma_wait(0,", "hopper.warpgroup_mma_wait(1,", ""),
    ("gluon_matmul", "lost-nan", KEEPS_NAN, "", "gl.maximum"),
    ("compile_row_max", "out-of-bounds", ', at < cols, -float("inf")', "", "tl.load(x"),
    ("compile_row_max", "lost-nan", KEEPS_NAN, "", "tl.maximum"),
    ("compile_matmul", "out-of-bounds", ", (rows < M) & (cols < N))", ")", "tl.store(out"),
    ("compile_matmul", "lost-nan", KEEPS_NAN, "", "tl.maximum"),
    ("inductor_row_max", "out-of-bounds", "(rows < xnumel) & (at < r0_numel)", "rows < xnumel", "tl.load("),
    ("inductor_row_max", "lost-nan", "triton_helpers.maximum", "tl.maximum", "tl.maximum"),
    ("helion_row_max", "out-of-bounds", ", extra_mask=at < cols", "", "hl.load("),
    ("helion_row_max", "lost-nan", "(best != best)", "(best < best)", "best.amax"),
    ("helion_matmul", "out-of-bounds", "hl.tile([M, N])", "hl.tile([M, (N + 31) // 32 * 32])", ", cols]"),
    ("helion_matmul", "lost-nan", "torch.relu(total)", "torch.where(total > 0, total, 0.0)", ""),
]
KERNELS = sorted({row[0] for row in TWINS})
QUICK = {("gluon_row_max", "race"), ("compile_row_max", "out-of-bounds"), ("helion_row_max", "out-of-bounds")}
DEVICES = ["sim", pytest.param("cuda", marks=pytest.mark.gpu)]


def source_of(name):
    package = PACKAGES.get(name.partition("_")[0], "torch")
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"needs {package}")
    return (TESTS / "languages" / f"{name}.py").read_text()


def judge(name, source, device="sim", **options):
    return warpvet.check(PROBLEMS[name.partition("_")[2]], source, device=device, **options)


def changed(name, old, new):
    source = source_of(name)
    assert source.count(old) == 1
    return source.replace(old, new)


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", KERNELS)
def test_a_right_kernel_passes(name, device):
    report = judge(name, source_of(name), device, level="general")
    assert report.verdict == "pass", str(report)


@pytest.mark.parametrize(
    "name, kind, old, new, blamed",
    [pytest.param(*row, id=f"{row[0]}-{row[1]}", marks=[] if row[:2] in QUICK else pytest.mark.slow) for row in TWINS],
)
def test_a_wrong_twin_fails_at_its_line(name, kind, old, new, blamed):
    source = changed(name, old, new)
    report = judge(name, source, gates=GATES[kind], deny=kind, fail_fast=True)
    assert report.verdict == "fail" and kind in failing_kinds(report), str(report)
    finding = next(one for one in report.findings if one.kind == kind)
    assert finding.file is None and finding.line and blamed in source.splitlines()[finding.line - 1], str(report)
