"""A reduction and a tensor-core product in each language, with their wrong twins. They are in tests/languages."""

import importlib.util
import runpy

import pytest
import torch
from support import TESTS, TRIPLE, failing_kinds, model, problem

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
# The simulator follows a NaN to a maximum that drops it, but not to a selection.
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
    ("helion_row_max", "lost-nan", "torch.maximum(best, ", "torch.fmax(best, ", None),
    ("helion_matmul", "out-of-bounds", "hl.tile([M, N])", "hl.tile([M, (N + 31) // 32 * 32])", ", cols]"),
    ("helion_matmul", "lost-nan", "torch.relu(total)", "torch.where(total > 0, total, 0.0)", "torch.where"),
    ("tilelang_row_max", "out-of-bounds", "if step * 64 + thread < cols:", "if step >= 0:", "x[row"),
    ("tilelang_row_max", "race", "T.sync_threads()", "best[0] = best[0]", "partial["),
    ("tilelang_row_max", "lost-nan", "T.isnan(a) or T.isnan(b)", "a < a", "T.max("),
    ("tilelang_matmul", "out-of-bounds", " and col * 64 + j < N", "", "out[row"),
    ("tilelang_matmul", "race", "True}", 'True, "tl.disable_thread_storage_sync": True}', ""),
    ("tilelang_matmul", "lost-nan", "T.isnan(staged[i, j])", "i < 0", "out[row"),
    ("cute_row_max", "out-of-bounds", "if first + thread < cols:", "if first < cols:", "x[row"),
    ("cute_row_max", "race", "cute.arch.sync_threads()", "pass", "partial["),
    ("cute_row_max", "lost-nan", ", nan=True", "", ""),
    ("cute_matmul", "out-of-bounds", " and col < out.shape[1]", "", "out[row"),
    ("cute_matmul", "race", "cute.arch.sync_threads()  # The tiles are whole.", "pass", ""),
    ("cute_matmul", "lost-nan", ", nan=True", "", "cute.arch.fmax"),
]
KERNELS = sorted({row[0] for row in TWINS})
QUICK = {(f"{name}_row_max", "out-of-bounds") for name in ("compile", "helion")} | {
    (f"{name}_row_max", "race") for name in ("gluon", "tilelang", "cute")
}
DEVICES = ["sim", pytest.param("cuda", marks=pytest.mark.gpu)]


def source_of(name):
    package = PACKAGES.get(name.partition("_")[0], "torch")
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"needs {package}")
    return (TESTS / "languages" / f"{name}.py").read_text()


def judge(name, source, device="sim", **options):
    return warpvet.check(PROBLEMS[name.partition("_")[2]], source, device=device, **options)


def passed(report):
    return {name for name, gate in report.gates.items() if gate["status"] == "pass"}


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
    assert not [gap for gap in (report.line_coverage or {}).get("gaps", []) if "/helion/" in (gap["file"] or "")]


@pytest.mark.parametrize(
    "name, kind, old, new, blamed",
    [pytest.param(*row, id=f"{row[0]}-{row[1]}", marks=[] if row[:2] in QUICK else pytest.mark.slow) for row in TWINS],
)
def test_a_wrong_twin_fails_at_its_line(name, kind, old, new, blamed):
    source = changed(name, old, new)
    report = judge(name, source, gates=GATES[kind], deny=kind, fail_fast=True)
    assert report.verdict == "fail" and kind in failing_kinds(report), str(report)
    finding = next(one for one in report.findings if one.kind == kind)
    if blamed is not None:
        assert finding.file is None and finding.line and blamed in source.splitlines()[finding.line - 1], str(report)


@pytest.mark.slow
@pytest.mark.parametrize("language", ["gluon", "compile", "helion", "tilelang", "cute"])
def test_assert_conforms_copies_a_kernel_from_a_script(language):
    source_of(f"{language}_row_max")
    names = runpy.run_path(str(TESTS / "languages" / f"{language}_row_max.py"), run_name="test_script")
    report = warpvet.assert_conforms(
        names["ModelNew"](), lambda x: x.amax(-1), torch.randn(8, 100), device="sim", gates="CMP-01", level="stated"
    )
    assert passed(report) == {"CMP-01"}


@pytest.mark.slow
def test_a_compiled_function_may_move_a_tensor_to_the_gpu():
    before = "THREE = torch.tensor([3.0])\ntriple = torch.compile(lambda x: x * THREE.to(x.device))"
    report = warpvet.check(TRIPLE, model("triple(x)", before=before), device="sim", gates="CMP-01", level="stated")
    assert report.verdict == "pass", str(report)


@pytest.mark.slow
@pytest.mark.parametrize("settings, verdict", [("", "pass"), ("fullgraph=True", "inconclusive")])
def test_helion_inside_torch_compile(settings, verdict):
    source = changed("helion_row_max", "    def forward", f"    @torch.compile({settings})\n    def forward")
    report = judge("helion_row_max", source, gates="CMP-01", level="stated")
    assert report.verdict == verdict, str(report)


@pytest.mark.slow
def test_a_constant_that_helion_folds_away_counts_as_reached():
    source = changed("helion_row_max", "    for tile in", "    least = -1e38\n    for tile in")
    source = source.replace('64], -float("inf")', "64], least")
    report = judge("helion_row_max", source, gates="CMP-01", level="stated")
    gaps = [gap["source_line"] for gap in report.line_coverage["gaps"]]
    assert report.verdict == "pass" and "least = -1e38" not in gaps, str(report)


@pytest.mark.slow
@pytest.mark.parametrize("language", ["gluon", "helion", "tilelang", "cute"])
def test_the_cpu_gives_no_verdict(language):
    report = judge(f"{language}_row_max", source_of(f"{language}_row_max"), "cpu")
    assert report.verdict == "inconclusive" and "needs a GPU" in report.reason, str(report)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name, old, new",
    [
        ("compile_row_max", "tl.arange(0, BLOCK)", "tl.arange(0, BLOCK + 1)"),
        ("compile_row_max", "partial.amax(-1)", "partial.amax(3)"),
        ("helion_row_max", "best.amax(-1)", "best.amax(-1) + missing"),
        ("tilelang_row_max", "(x.contiguous())", "(x.T)"),
        ("cute_row_max", "partial[thread] = best", "partial[thread] = missing"),
        ("cute_row_max", "block=(64, 1, 1)", "block=(64, 1, 1), smem=1 << 20"),
    ],
)
def test_the_kernels_own_mistake_is_no_excuse(name, old, new):
    report = judge(name, changed(name, old, new), gates="CMP-01", fail_fast=True)
    assert report.verdict == "fail", str(report)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name, old, new, reason",
    [
        ("compile_row_max", "fullgraph=True", "backend=lambda graph, inputs: 1 / 0", "torch.compile"),
        ("tilelang_row_max", "out_idx=[-1]", "out_idx=[-1], execution_backend='cython'", "TileLang"),
        ("cute_row_max", "        return out", "        cutlass.base_dsl.runtime.cuda.allocate(8)", "CUDA Python"),
        ("cute_row_max", "        return out", "        cute.runtime.load_module('kernel.o')", "CuTe DSL"),
    ],
)
def test_what_cannot_be_run_is_inconclusive_by_name(name, old, new, reason):
    report = judge(name, changed(name, old, new), gates="CMP-01")
    assert report.verdict == "inconclusive" and reason in report.reason, str(report)


TUNED = {
    "compile": """
        import triton, triton.language as tl
        @triton.autotune([triton.Config({"BLOCK": 32}), triton.Config({"BLOCK": 64})], key=[])
        @triton.jit
        def scale(x, out, size, BLOCK: tl.constexpr):
            at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(out + at, tl.load(x + at, at < size) * (3 if BLOCK == 32 else FACTOR), at < size)
        @torch.compile(fullgraph=True)
        def triple(x):
            assert torch.cuda.is_available() and torch.cuda.get_device_properties(x.device).major >= 9
            out = torch.empty(x.shape, dtype=x.dtype, device="cuda")
            with torch.cuda.device(x.device):
                scale[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, out, x.numel())
            return out * torch.tensor([1.0] * 16, device=x.device).mean()
    """,
    "helion": """
        import helion, helion.language as hl
        @helion.kernel(configs=[helion.Config(block_sizes=[32]), helion.Config(block_sizes=[64])])
        def triple(x):
            out = torch.empty_like(x)
            for tile in hl.tile(x.size(0)):
                out[tile] = x[tile] * torch.where(tile.index - tile.begin < 32, 3.0, FACTOR)
            return out
    """,
    "tilelang": """
        import tilelang, tilelang.language as T
        @tilelang.autotune(configs=[{"block": 32}, {"block": 64}])
        @tilelang.jit
        def triple(x, block=32):
            size = T.dynamic("size")
            x: T.Tensor((size,), "float32")
            out = T.empty((size,), "float32")
            with T.Kernel(T.ceildiv(size, block), threads=32) as first:
                for at in T.Parallel(block):
                    out[first * block + at] = x[first * block + at] * (3 if block == 32 else FACTOR)
            return out
    """,
}


@pytest.mark.slow
@pytest.mark.parametrize("factor, verdict", [("3.0", "pass"), ("4.0", "fail")])
@pytest.mark.parametrize("language", TUNED)
def test_each_of_an_autotuners_configurations_is_judged(language, factor, verdict):
    source_of(f"{language}_row_max")
    kernel = model("triple(x.contiguous().view(-1)).view(x.shape)", before=TUNED[language].replace("FACTOR", factor))
    report = warpvet.check(TRIPLE, kernel, device="sim", gates="CMP-01", fail_fast=True, level="stated")
    assert report.verdict == verdict and failing_kinds(report) <= {"wrong-value"}, str(report)


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_compiling_the_reference_is_no_work_of_a_files_own(device):
    kernel = model("triple(x)", before="triple = torch.compile(lambda x: x * 3)")
    assert failing_kinds(warpvet.check(TRIPLE, kernel, device=device, gates="USE-01")) == {"no-kernel"}


@pytest.mark.slow
def test_a_kernel_whose_result_the_compiled_code_ignores_is_no_work():
    source = changed("compile_row_max", "partial.amax(-1).to(x.dtype)", "x.amax(-1), partial")
    report = judge("compile_row_max", source.replace("row_max(x)\n", "row_max(x)[0]\n"), gates="USE-01")
    assert failing_kinds(report) == {"no-kernel"}, str(report)


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_assert_conforms_judges_what_inductor_writes_with_its_backward(device):
    layer = torch.nn.Sequential(torch.nn.Linear(24, 16), torch.nn.LayerNorm(16), torch.nn.GELU())
    report = warpvet.assert_conforms(
        torch.compile(layer), layer, torch.randn(8, 24), device=device, gates="CMP-01,CMP-02,USE-01", level="stated"
    )
    assert passed(report) == {"CMP-01", "CMP-02", "USE-01"}, str(report)


@pytest.mark.slow
@pytest.mark.parametrize("dtype, bits", [("float16", 3), ("bfloat16", 2), ("float32", 1), ("float64", 0)])
def test_cute_dsls_own_tensor_maps_are_read(dtype, bits):
    copied = problem("-x", f"torch.randn(3, 20, 72).to(torch.{dtype})", "")
    source = changed("cute_tma_copy", "SWIZZLE_BITS = 3", f"SWIZZLE_BITS = {bits}")
    report = warpvet.check(copied, source, device="sim", gates="CMP-01,MEM-01", level="stated")
    assert report.verdict == "pass", str(report)


@pytest.mark.slow
def test_a_launch_that_ignores_the_current_stream_is_seen():
    source = changed("cute_row_max", "cutlass.torch.current_stream()", "cutlass.torch.default_stream()")
    report = judge("cute_row_max", source, gates="SYN-01")
    assert {finding.kind for finding in report.findings} == {"wrong-stream"}, str(report)
