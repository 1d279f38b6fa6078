"""Unchanged CUDA extensions, on the simulator and on a GPU."""

import pytest
import torch
from support import TESTS, TRIPLE, failing_kinds, line_with, model, problem

import warpvet
import warpvet.sim

KERNELS = TESTS / "python/cuda/kernels.py"
PROBLEMS = {
    "maximum": problem("x.amax(1)", sizes="rows, cols = 6, 128"),
    "rectified_product": problem(
        "torch.relu(a @ b)",
        arguments="a, b",
        inputs="torch.randn(m, k).half(), torch.randn(k, n).half()",
        sizes="m, k, n = 32, 48, 16",
    ),
}
slow = pytest.mark.slow
anywhere = pytest.mark.parametrize("device", ["sim", pytest.param("cuda", marks=pytest.mark.gpu)])


@pytest.fixture
def judge(monkeypatch, shared_build_cache):
    def run(case, device="sim", **options):
        monkeypatch.setenv("CASE", case)
        stated = PROBLEMS.get(case.partition(":")[0], TRIPLE)
        return warpvet.check(stated, KERNELS, device=device, pass_env=["CASE"], **options)

    return run


@anywhere
@pytest.mark.parametrize("function", ["maximum", pytest.param("rectified_product", marks=slow)])
def test_a_right_kernel_passes_every_gate(judge, function, device, shared_build_cache):
    report = judge(f"{function}: right", device)
    assert report.verdict == "pass" and report.gates["USE-01"]["status"] == "pass", str(report)
    folders = [library.parent for library in shared_build_cache.rglob("cases.so")]
    assert folders and not [note.read_text() for folder in folders for note in folder.glob("why-slow.txt")]


@pytest.mark.parametrize(
    ("case", "kind", "text"),
    [
        ("maximum: no barrier", "race", "best["),
        pytest.param("maximum: no mask", "out-of-bounds", "x[blockIdx.x * cols + col]", marks=slow),
        pytest.param("maximum: loses NaN", "lost-nan", "fmaxf", marks=slow),
        pytest.param("rectified_product: no barrier", "race", ".at<flaw>(", marks=slow),
        pytest.param("rectified_product: no mask", "out-of-bounds", "data[row * cols + col]", marks=slow),
        pytest.param("rectified_product: loses NaN", "lost-nan", "fmaxf", marks=slow),
    ],
)
def test_its_twin_fails_at_the_line_of_cuda(judge, case, kind, text):
    report = judge(case, level="general", gates="CMP-01,CMP-03,EXC-01,SYN-01")
    lines = KERNELS.read_text().splitlines()
    found = [lines[one.line - 1] for one in report.findings if one.kind == kind and one.line and not one.file]
    assert report.verdict == "fail" and found and all(text in line for line in found), str(report)


@anywhere
@pytest.mark.parametrize(
    ("case", "kinds"),
    [
        ("triple: default stream", {"wrong-stream"}),
        pytest.param("triple: default stream after an item", {"wrong-stream"}, marks=slow),
        ("triple: default stream after a wait", {"wrong-stream"}),
        ("triple: default stream after a wait, and before one", set()),
        pytest.param("triple: forks and joins", set(), marks=slow),
        ("triple: forks and then allocates", set()),
        pytest.param("triple: forks too early", {"wrong-stream"}, marks=slow),
        pytest.param("freed: recorded", set(), marks=slow),
        ("freed: not recorded", {"new-nonfinite"}),
        pytest.param("triple: allocates", set(), marks=slow),
        pytest.param("triple: reads an item", set(), marks=slow),
        pytest.param("multiply: a global", set(), marks=slow),
        ("multiply: an attribute", set()),
        pytest.param("multiply: pinned", set(), marks=slow),
        pytest.param("operator: right", set(), marks=slow),
        pytest.param("operator: default stream", {"wrong-stream"}, marks=slow),
        pytest.param("triple: returns to the host", {"wrong-device"}, marks=slow),
    ],
)
def test_host_code(judge, case, kinds, device):
    report = judge(case, device, gates="CMP-01,SYN-01,RES-01")
    assert (report.verdict, failing_kinds(report)) == ("fail" if kinds else "pass", kinds), str(report)


@slow
@pytest.mark.parametrize(
    ("how", "kind", "words"),
    [
        ("forks and never joins", "late-work", "through another stream"),
        ("forks and reuses", "wrong-value", "SYN-01"),
        ("host pointer", "out-of-bounds", "in none of its tensors"),
        ("reads a device pointer", "crash", "Segmentation fault"),
        ("huge block", "unwritten", "last error: a launch was refused"),
        ("mixes devices", "raises", "both cuda:0 and cpu"),
    ],
)
def test_host_code_that_a_gpu_would_punish(judge, how, kind, words):
    report = judge(f"triple: {how}", gates="CMP-01,SYN-01,MEM-02")
    assert kind in failing_kinds(report) and words in str(report), str(report)


@pytest.mark.gpu
def test_sizes_at_which_it_leaves_the_work_to_pytorch_do_not_stand_for_the_stated_ones(monkeypatch, shared_build_cache):
    monkeypatch.setenv("CASE", "triple: default stream if large")
    large = problem("x * 3", sizes="rows, cols = 2048, 2048")
    report = warpvet.check(large, KERNELS, device="cuda", pass_env=["CASE"], gates="CMP-01,SYN-01")
    assert failing_kinds(report) == {"wrong-stream"}, str(report)


@pytest.mark.gpu
def test_a_refused_launch_that_no_one_asks_about_is_judged_by_its_result(judge):
    findings = judge("triple: huge block", "cuda", gates="CMP-01,MEM-02").findings
    # A second call does raise: PyTorch's first launch in it is told of the error.
    assert {one.kind for one in findings if not one.probe["earlier_calls"]} == {"unwritten", "wrong-value"}
    assert all("CUDA's last error" in " ".join(one.notes) for one in findings if one.kind == "wrong-value")


def test_a_vendor_library_is_inconclusive_by_name(judge):
    report = judge("triple: cublas", gates="CMP-01")
    assert report.verdict == "inconclusive" and "getCurrentCUDABlasHandle" in report.reason, str(report)


CONSTANT = '''
from torch.utils.cpp_extension import load_inline
SOURCE = """
#include <cublas_v2.h>
__constant__ float factor;
__global__ void scale(float* x, int count) {
  int i = blockIdx.x * 64 + threadIdx.x;
  if (i <= count) x[i] *= factor;
}
torch::Tensor triple(torch::Tensor x) {
  if (x.dim() > 5) { cublasHandle_t handle; cublasCreate(&handle); }
  const float three = 3;
  cudaMemcpyToSymbol(factor, &three, sizeof three);
  auto y = x.contiguous().clone();
  scale<<<(y.numel() + 63) / 64, 64>>>(y.data_ptr<float>(), y.numel());
  return y;
}
"""
DECLARED = "torch::Tensor triple(torch::Tensor);"
built = load_inline("triple", DECLARED, SOURCE, functions="triple", extra_ldflags=["-lcublas"])
'''


@slow
def test_what_needs_the_ordinary_build_is_simulated_too_from_a_module_beside_the_kernel(tmp_path, shared_build_cache):
    (tmp_path / "helper.py").write_text(CONSTANT)
    (tmp_path / "kernel.py").write_text(model("built.triple(x)", before="from helper import built"))
    report = warpvet.check(TRIPLE, tmp_path / "kernel.py", device="sim", gates="CMP-01,CMP-03")
    places = {(one.kind, one.file, one.line) for one in report.findings if one.severity == "fail"}
    assert places == {("out-of-bounds", str(tmp_path / "helper.py"), line_with(CONSTANT, "i <= count"))}, str(report)
    assert report.stock == "pass"


@slow
def test_a_library_is_tested_with_no_gpu(shared_build_cache):
    source = CONSTANT.split('"""')[1].replace("__constant__ float factor;", "").replace("*= factor", "*= 3")
    source = "\n".join(line for line in source.splitlines() if "Symbol" not in line)
    with warpvet.simulated_gpu():
        from torch.utils.cpp_extension import load_inline

        built = load_inline("library", "torch::Tensor triple(torch::Tensor);", source, functions="triple")
        x = torch.rand(128, device="cuda")
        assert torch.equal(built.triple(x), x * 3)
        with pytest.raises(warpvet.sim.Fault, match="stray-access"):
            built.triple(x[:100])
        warpvet.assert_conforms(built.triple, lambda x: x * 3, [x], level="stated")
        with pytest.raises(warpvet.ConformanceError, match="out-of-bounds"):
            warpvet.assert_conforms(lambda x: built.triple(x), lambda x: x * 3, [x], level="general")


def tripled_by(source, before):
    """A kernel file whose extension has `before`, and then runs `source` on a tensor `y` that holds the answer."""
    cuda = f"{before}\ntorch::Tensor triple(torch::Tensor x) {{ auto y = x * 3; {source} return y; }}"
    build = f"load_inline('triple', 'torch::Tensor triple(torch::Tensor);', cuda_sources={cuda!r}, functions='triple')"
    return model("built.triple(x)", before=f"from torch.utils.cpp_extension import load_inline\nbuilt = {build}")


@anywhere
@pytest.mark.parametrize(
    "source, before, verdict",
    [
        ("", "", "fail"),
        ("if (x.numel() > 1e9) fix<<<1, 1>>>();", "__global__ void fix() {}", "inconclusive"),
    ],
    ids=["it has no kernel", "it has one for large sizes"],
)
def test_own_work_is_in_doubt_at_reduced_sizes_only_if_there_is_a_kernel(
    source, before, verdict, device, shared_build_cache
):
    huge = problem("x * 3", sizes="rows, cols = 1 << 16, 1 << 16")
    report = warpvet.check(huge, tripled_by(source, before), device=device, gates="USE-01", max_size=0.01)
    assert report.verdict == verdict and failing_kinds(report) <= {"no-kernel"}, str(report)


SLOW_ROWS = """__global__ void scale(const float* x, float* y, int cols) {
  for (int col = threadIdx.x; col < cols; col += 32) {
    for (volatile int turn = 0; turn < 2000; turn = turn + 1) {}
    y[blockIdx.y * cols + col] = 3 * x[blockIdx.y * cols + col];
  }
}"""


@slow
def test_a_grid_that_is_refused_unnoticed_is_found_though_the_kernel_is_slow_to_simulate(shared_build_cache):
    launch = "y.zero_(); scale<<<dim3(1, x.size(0)), 32>>>(x.data_ptr<float>(), y.data_ptr<float>(), x.size(1));"
    wide = problem("x * 3", sizes="rows, cols = 64, 512")
    report = warpvet.check(wide, tripled_by(launch, SLOW_ROWS), device="sim", gates="CMP-03", fail_fast=True)
    failures = [(one.kind, one.probe["sizes"]["rows"] > 65_535) for one in report.findings if one.severity == "fail"]
    assert failures == [("wrong-value", True)], str(report)


@pytest.mark.gpu
@pytest.mark.fills_gpu
def test_stacks_that_do_not_fit_beside_another_program_are_no_verdict(shared_build_cache):
    spills = """#include <c10/cuda/CUDAException.h>
    __global__ void spill(int at) { volatile float stack[16384]; stack[at] = 1; }"""
    kernel = tripled_by("spill<<<1, 1>>>(x.dim()); C10_CUDA_CHECK(cudaGetLastError());", spills)
    assert warpvet.check(TRIPLE, kernel, device="cuda", gates="CMP-01").verdict == "pass"
    held = torch.empty(torch.cuda.mem_get_info()[0] - (3 << 30), dtype=torch.uint8, device="cuda")
    report = warpvet.check(TRIPLE, kernel, device="cuda", gates="CMP-01")
    del held
    torch.cuda.empty_cache()
    assert (report.verdict, report.hindrance) == ("inconclusive", "shortage"), str(report)


FILES = {
    "shared.h": "#pragma once\n#include <torch/extension.h>\ntorch::Tensor triple(torch::Tensor x);\n",
    "inner/scale.cuh": """#ifndef SCALE_CUH
#define SCALE_CUH
#include "../shared.h"
__global__ void scale(float* x, int count) {
  if (threadIdx.x <= count) x[threadIdx.x] *= FACTOR;
}
#endif""",
    "triple.cu": """#include "shared.h"
#include "scale.cuh"
#include "scale.cuh"
torch::Tensor triple(torch::Tensor x) {
  auto y = x.clone();
  scale<<<1, 64>>>(y.data_ptr<float>(), y.numel());
  return y;
}""",
    "bind.cpp": '#include "shared.h"\nPYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("triple", triple); }',
}


@slow
def test_files_and_their_headers_are_built_quickly_and_again_when_one_changes(tmp_path, shared_build_cache):
    (tmp_path / "inner").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    sources, header = [str(tmp_path / "triple.cu"), str(tmp_path / "bind.cpp")], tmp_path / "inner/scale.cuh"
    flags = f"extra_include_paths=[{str(header.parent)!r}], extra_cuda_cflags=['-DFACTOR=3']"
    build = f"from torch.utils.cpp_extension import load\nbuilt = load('from_files', {sources}, {flags})"
    parts = problem("x * 3", sizes="rows, cols = 5, 7"), model("built.triple(x)", before=build)
    options = {"device": "sim", "level": "stated", "gates": "CMP-01", "allow_read": [tmp_path]}
    (finding,) = warpvet.check(*parts, **options).findings
    assert (finding.kind, finding.file, finding.line) == ("out-of-bounds", str(header), 5)
    header.write_text(FILES["inner/scale.cuh"].replace("<=", "<"))
    assert warpvet.check(*parts, **options).verdict == "pass"
    assert not list(shared_build_cache.rglob("*from_files*/why-slow.txt"))
