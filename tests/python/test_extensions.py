"""Kernels built with load_inline."""

import pytest
from support import TRIPLE, check, found, model, problem

import warpvet

CUDA = '''
from torch.utils.cpp_extension import load_inline
SOURCE = """
#include <c10/cuda/CUDAStream.h>
__global__ void triple_kernel(const float* x, float* out, long count) {
  long i = blockIdx.x * 256L + threadIdx.x;
  if (i < count) out[i] = 3 * x[i];
}
torch::Tensor triple(torch::Tensor given) {
  auto x = given.contiguous();
  auto out = torch::empty_like(x);
  triple_kernel<<<(x.numel() + 255) / 256, 256, 0, c10::cuda::getCurrentCUDAStream()>>>(
      x.data_ptr<float>(), out.data_ptr<float>(), x.numel());
  return out;
}
"""
built = load_inline("triple", "torch::Tensor triple(torch::Tensor);", cuda_sources=SOURCE, functions=["triple"])
'''


@pytest.fixture(autouse=True)
def private_build_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.mark.gpu
@pytest.mark.parametrize(
    "right, wrong, expected",
    [
        ("", "", set()),
        (", 0, c10::cuda::getCurrentCUDAStream()", "", {("SYN-01", "wrong-stream")}),
        ("i < count", "i <= count", {("MEM-01", "out-of-bounds")}),
        ("long i = blockIdx.x * 256L", "int i = blockIdx.x * 256", {("MEM-01", "index-overflow")}),
    ],
)
def test_a_cuda_kernel(right, wrong, expected):
    report = warpvet.check(TRIPLE, model("built.triple(x)", before=CUDA.replace(right, wrong)), device="cuda")
    # The driver refuses an empty grid, which shows only if one of PyTorch's launches follows in the same probe.
    assert found(report) - {("CMP-03", "refusal")} == expected | {("PRC-01", "refusal")}, str(report)
    assert report.gates["RES-02"]["status"] == report.gates["USE-01"]["status"] == "pass"


@pytest.mark.gpu
def test_large_tensors_are_made_and_compared_on_the_gpu():
    large = problem("x * 3", sizes="rows, cols = 4096, 8192")
    last = "y = x * 3\nif x.shape == (4096, 8192):\n    y[-1, -1] += 1e-3\nreturn y"
    assert check(large, model("x * 3"), device="cuda").verdict == "pass"
    assert "out[4095, 8191]" in str(check(large, model(last), device="cuda"))


def test_a_cuda_kernel_is_not_judged_on_the_cpu():
    report = check(TRIPLE, model("built.triple(x)", before=CUDA))
    assert report.verdict == "inconclusive" and "needs a GPU" in report.reason


def test_an_operator_that_only_a_gpu_has_is_not_the_kernels_fault():
    before = "torch.library.define('own::triple', '(Tensor x) -> Tensor')\n"
    before += "torch.library.impl('own::triple', 'cuda', lambda x: x * 3)"
    report = check(TRIPLE, model("torch.ops.own.triple(x)", before=before))
    assert report.verdict == "inconclusive" and "own::triple" in report.reason, str(report)


def cpp_kernel(body):
    source = f"torch::Tensor triple(torch::Tensor x) {{ {body} }}"
    build = f"built = load_inline('triple', {source!r}, functions='triple')"
    return f"from torch.utils.cpp_extension import load_inline\n{build}"


def test_a_missing_compiler_is_not_the_kernels_fault():
    kernel = model("built.triple(x)", before="os.environ['CXX'] = 'no-such-compiler'\n" + cpp_kernel("return x * 3;"))
    report = check(TRIPLE, kernel)
    assert report.verdict == "inconclusive" and "C++ compiler" in report.reason


@pytest.mark.slow
def test_a_build_is_kept_by_content(tmp_path):
    kernel = model("built.triple(x)", before=cpp_kernel("return x * 3;"))
    assert check(TRIPLE, kernel, timeout=5).verdict == "pass"
    (library,) = tmp_path.rglob("*.so")
    built = library.stat().st_mtime_ns
    assert check(TRIPLE, kernel).verdict == "pass" and library.stat().st_mtime_ns == built


@pytest.mark.slow
def test_a_build_error_is_named():
    report = check(TRIPLE, model("built.triple(x)", before=cpp_kernel("return y;")))
    assert found(report) == {("CMP-01", "does-not-load")} and "was not declared" in report.findings[0].detail
