"""Splitting a .cu file, and the rule that a quick build accepts nothing that the ordinary one refuses."""

import random
import re
import subprocess
from pathlib import Path
from unittest import mock

import pytest
import torch
from support import has_gpu

import warpvet
from warpvet.cuda_build import headers
from warpvet.cuda_build.bindings import can_come_before
from warpvet.cuda_build.own_headers import Source
from warpvet.cuda_build.split import split
from warpvet.cuda_build.steps import run
from warpvet.cuda_build.tokens import Unsplittable
from warpvet.folders import build_folder
from warpvet.protocol.messages import DeviceInfo
from warpvet.worker.languages.cuda_cpp import building
from warpvet.worker.languages.cuda_cpp.lines import Lines
from warpvet.worker.languages.cuda_cpp.loader import Loader, Site
from warpvet.worker.languages.launches import Launches

# A declaration, and what each half keeps of it.
PIECES = [
    ("static __global__ void k(int* x) {\n *x = '}'; }", "__global__ void k(int* x);",
     "__global__ void k(int* x) { *x = '}'; }"),
    ("template <int n = (2 > 1)>\n__device__ int f() { return n; }", "", ...),
    ("__host__ __device__ int g(int a) { return a; }", "inline __device__ int g(int a) { return a; }", ...),
    ('torch::Tensor h(torch::Tensor x) {\n puts("__global__ {"); return x; }', ..., ""),
    ("constexpr int twice(int a) { return 2 * a; }", ..., ...),
    ("const int table[] = {1, 2};", ..., ...),
    ("int calls = 0;", ..., ""),
    ("struct Cache { torch::Tensor kept; };", ..., ""),
    ("struct P { int a; __device__ P(int b) : a{b} {} __device__ int operator()() const { return a; } };",
     "struct P { int a; };", ...),
    ("__shared__ float room[4];", "", ...),
    ("#include <cub/cub.cuh>", "", ...),
    ("#include <torch/extension.h>", ..., ""),
    ("#define SIZE \\\n 4", ..., ...),
    ("// __global__ void gone() {", ..., ...),
    ('extern "C" { void c() {} }', ..., 'extern "C" { }'),
]  # fmt: skip


def squeezed(text):
    return re.sub(r"\s", "", text)


@pytest.mark.parametrize("seed", range(25))
def test_each_declaration_goes_to_its_half_and_stays_on_its_line(seed):
    pieces = random.Random(seed).sample(PIECES, 8)
    source = "\n".join(piece[0] for piece in pieces)
    halves = split(source)
    for column, half in ((1, halves.host), (2, halves.device)):
        lines = iter(half.split("\n"))
        for piece in pieces:
            kept = "".join(next(lines) for _ in piece[0].split("\n"))
            assert squeezed(kept) == squeezed(piece[0] if piece[column] is ... else piece[column])


@pytest.mark.parametrize(
    ("launch", "callee", "shape"),
    [
        ("k<<<1, 2>>>(x)", "k", "1, 2"),
        ("ns::k<T, (n > 1), V<int>><<<dim3(a >> 1, 2), b>>>(x)", "ns::k<T, (n > 1), V<int>>", "dim3(a >> 1, 2), b"),
        ("(*chosen)<<<g, b,\n 0, s>> > (x)", "(*chosen)", "g, b, 0, s"),
        ("k<<<1, size<T>>>>(x)", "k", "1, size<T>"),
    ],
)
def test_a_launch_becomes_a_call(launch, callee, shape):
    host = split(f"void f() {{ if (a) {launch}; else return; }}").host
    assert squeezed(f"if (a) (__cudaPushCallConfiguration({shape}) ? void() : {callee}(x)); else") in squeezed(host)
    assert host.count("\n") == launch.count("\n")


@pytest.mark.parametrize(
    "source",
    [
        "void f() { cudaMemcpyToSymbol(a, b, 4); }",
        "void f() { cudaMemcpyToSymbol(a, b, 4); }\n__constant__ int a;",
        "__constant__ int a;\nvoid f(int a) { cudaMemcpyToSymbol(a, b, 4); }",
        "__constant__ int a;\n#define SET(b) cudaMemcpyToSymbol(a, b, 4)",
        "#ifdef __CUDACC__\n#endif",
        '#include "mine.cuh"',
        "#define KERNEL(name) __global__ void name() {}",
        "void f() { run([] __device__ (int) {}); }",
        "template <> __global__ void k<int>() {}",
        "#if A\nvoid f() {\n#else\nvoid f(int) {\n#endif\n}",
        "void f() { k<<<1, 2; }",
        "}",
    ],
)
def test_what_is_not_understood_is_left_to_the_ordinary_build(source):
    with pytest.raises(Unsplittable):
        split(source)


@pytest.mark.parametrize(
    ("bindings", "host_half", "may_join"),
    [
        ('#include <torch/extension.h>\nint f(int);\nPYBIND11_MODULE(a, m) { m.def("f", f); }', "int f(int) {}", True),
        ("int f(int);", "int g() { return f(1); }\nint f(int) {}", False),
        ("int f(int a = 1);", "int f(int a) { return a ? 0 : f(); }", False),
        ("int f(int);", "#define G f(1)", False),
        ("int f(int);", "namespace n { int g() { return f(1); } }", False),
        ("using namespace std;", "", False),
        ("int count = g();", "", False),
        ("int g() { return 1; }", "", False),
        ("#define N 4", "", False),
        ("#include <ATen/cuda/CUDAContext.h>", "", False),
    ],
)
def test_bindings_are_joined_only_to_host_code_that_gains_nothing_from_them(bindings, host_half, may_join):
    assert can_come_before(bindings, host_half) == may_join


@pytest.mark.parametrize("seed", range(200))
def test_damaged_text_is_split_or_refused(seed):
    draw = random.Random(seed)
    words = re.findall(r"\w+|<<<|\s|.", "\n".join(piece[0] for piece in PIECES) + "\nvoid f() { k<T><<<1, 2>>>(x); }")
    for _ in range(3):
        words[draw.randrange(len(words))] = draw.choice(["", *words])
    source = "".join(words[: draw.choice([None, draw.randrange(len(words))])])
    try:
        halves = split(source)
    except Unsplittable:
        return
    assert halves.host.count("\n") == halves.device.count("\n") == source.count("\n")


@pytest.mark.parametrize(
    ("flags", "target"),
    [
        ("-gencode=arch=compute_90,code=sm_90", "compute_90,code=[sm_90,"),
        ("-gencode arch=compute_80,code=sm_80 -gencode arch=compute_100,code=sm_100", "compute_80,code=[sm_90,"),
        ("-arch=sm_90a", "compute_90a,code=[sm_90a,"),
        ("-arch native", "compute_90,code=[sm_90,"),
    ],
)
def test_the_simulator_gets_the_ptx_that_an_h100_would_run(flags, target):
    command = building._with_readable_ptx(["nvcc", *flags.split(), "-O3"], "sm_90a")
    assert command[:2] == ["nvcc", "-O3"] and command[2].startswith(f"-gencode=arch={target}")


def test_lines_of_an_f_string_and_of_cudas_headers_become_the_python_files(tmp_path):
    (tmp_path / "cuda.cu").write_text("#include <cuda.h>\n__global__ void k() {\n  int n = 64;\n  sum(n);\n}\n")
    (tmp_path / "k.py").write_text('N = 64\n\nS = f"""\n__global__ void k() {{\n  int n = {N};\n  sum(n);\n}}\n"""\n')
    lines = Lines()
    lines.note_caller(tmp_path, str(tmp_path / "k.py"))
    ptx = lines.point_at_users_code(
        ".loc 1 3 3\n.loc 1 4 3\n.loc 2 90 1, function_name a, inlined_at 1 4 3\n"
        f'.loc 2 70 1, function_name b, inlined_at 2 90 1\n.file 1 "{tmp_path}/cuda.cu"\n.file 2 "/usr/include/a.h"'
    )
    assert re.findall(r"\.loc (\d+) (\d+)", ptx) == [("3", "5"), ("3", "6"), ("3", "6"), ("3", "6")]
    assert f'.file 3 "{tmp_path}/k.py"' in ptx


RIGHT = """
__device__ int two() { return 2; }
int three() { return 3; }
template <class T> __global__ void k(T* x) { x[0] = two(); }
int64_t f(torch::Tensor x) {
  if (x.is_cuda()) k<<<1, 1>>>(x.data_ptr<float>());
  return min(x.size(0), 5L) + three();
}
"""
DECLARED = "int64_t f(torch::Tensor);"


class OrdinaryBuildAsked(Exception):
    pass


@pytest.fixture
def launches():
    return Launches(mock.Mock(), mock.Mock(is_capturing=bool))


@pytest.fixture
def build_for_a_gpu(tmp_path, shared_build_cache, monkeypatch, launches):
    """It is compiled, linked to the real runtime and imported, none of which needs a GPU."""
    from torch.utils import cpp_extension

    monkeypatch.setenv(headers.VARIABLE, str(headers.precompile()))
    monkeypatch.setattr(cpp_extension, "_run_ninja_build", mock.Mock(side_effect=OrdinaryBuildAsked))
    gpu = DeviceInfo(kind="cuda", arch="sm_90")
    loader = Loader(Site(gpu, None, lambda key: str(tmp_path), RuntimeError, round_call=launches.extension_call))
    yield lambda declared, source: cpp_extension.load_inline(
        tmp_path.name, declared, source, functions="f", extra_ldflags=[""]
    )
    loader.close()


@pytest.mark.parametrize(
    ("remark", "counts"), [("", [0, 1]), pytest.param("// cudaLaunchKernel", [1, 1], marks=pytest.mark.slow)]
)
def test_on_a_gpu_a_call_that_launches_nothing_is_no_launch(build_for_a_gpu, launches, remark, counts):
    built = build_for_a_gpu(DECLARED, RIGHT.replace("x.is_cuda()", "x.numel() > 4") + remark)
    for size, count in zip((4, 5), counts, strict=True):
        launches.begin()
        # With no GPU the launch is refused, after it has been counted.
        built.f(torch.empty(size, device="cuda" if has_gpu() else "cpu"))
        assert launches.count == count


@pytest.mark.slow
def test_a_quick_build_for_a_gpu_runs_its_host_code_and_is_not_judged_without_one(build_for_a_gpu, tmp_path):
    built = build_for_a_gpu(DECLARED, RIGHT)
    assert len(list(tmp_path.rglob("*.host.o"))) == 1
    assert built.f(torch.empty(9)) == 8
    with pytest.raises(Exception, match=r"\.f, which was built for a GPU beforehand"):
        warpvet.assert_conforms(lambda x: x * built.f(x), lambda x: x * 8, [torch.rand(9)], device="sim")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("declared", "right", "wrong"),
    [
        ("", "", ""),
        (DECLARED, "int three() { return 3; }", "int three() { return f({}); }"),
        (DECLARED, "5L", "5"),
        (DECLARED, "+ three()", "+ two()"),
        (DECLARED, "= two()", "= three()"),
        (DECLARED, "int three()", "py::none nothing;\nint three()"),
        (DECLARED, "int three()", "#define size 4\n#include <torch/extension.h>\n#undef size\nint three()"),
    ],
    ids=[
        "undeclared",
        "called early",
        "ambiguous min",
        "host to device",
        "device to host",
        "no include",
        "early macro",
    ],
)
def test_a_quick_build_refuses_what_nvcc_would(build_for_a_gpu, declared, right, wrong):
    with pytest.raises(OrdinaryBuildAsked):
        build_for_a_gpu(declared, RIGHT.replace(right, wrong))


SCALES = """
import torch
from torch.utils.cpp_extension import load_inline

built = load_inline("scales", "torch::Tensor f(torch::Tensor);", functions="f", cuda_sources='''
__constant__ float factors[2], unused;
__constant__ int chosen;
__global__ void k(const float* x, float* y) { y[threadIdx.x] = x[threadIdx.x] * factors[chosen]; }
torch::Tensor f(torch::Tensor x) {
  const float values[] = {5, 2};
#if defined(__CUDACC_VER_MAJOR__) && __CUDACC_VER_MINOR__ >= 0
  const int one = __CUDACC_VER_MAJOR__ >= 12;
#endif
  cudaFuncAttributes attributes;
  TORCH_CHECK(cudaFuncSetAttribute(k, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 16) == cudaSuccess);
  TORCH_CHECK(cudaFuncSetCacheConfig(k, cudaFuncCachePreferL1) == cudaSuccess);
  TORCH_CHECK(cudaFuncGetAttributes(&attributes, k) == cudaSuccess);
  cudaMemcpyToSymbol(factors, values, sizeof values);
  cudaMemcpyToSymbolAsync(chosen, &one, sizeof one);
  auto y = torch::empty_like(x);
  k<<<1, x.numel(), 1 << 16>>>(x.data_ptr<float>(), y.data_ptr<float>());
  return y;
}''')

class ModelNew(torch.nn.Module):
    def forward(self, x):
        return built.f(x)
"""
DOUBLES = """
import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return x * 2
def get_inputs():
    return [torch.randn(64)]
"""


@pytest.mark.slow
@pytest.mark.parametrize("device", ["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_copy_to_constant_memory_arrives_in_a_quick_build(device, shared_build_cache):
    assert warpvet.check(DOUBLES, SCALES, device=device, level="stated", gates="CMP-01").verdict == "pass"
    assert not list(Path(build_folder(SCALES)).rglob("why-slow.txt"))


def test_a_header_is_written_in_once_and_every_line_keeps_its_number(tmp_path):
    (tmp_path / "a.h").write_text('#pragma once\n#include "main.cu"\nint a;')
    (tmp_path / "main.cu").write_text('int before;\n#include "a.h" // why\n#include "a.h"\nint after;')
    places, file, number = {}, "", 0
    for line in Source(tmp_path / "main.cu", []).text.splitlines():
        number += 1
        if moved := re.match(r'#line (\d+) ".*/(.*)"', line):
            file, number = moved[2], int(moved[1]) - 1
        elif line.startswith("int"):
            assert places.setdefault(line, (file, number)) == (file, number)
    assert places == {"int before;": ("main.cu", 1), "int a;": ("a.h", 3), "int after;": ("main.cu", 4)}


@pytest.mark.slow
def test_the_precompiled_headers_leave_few_templates_to_instantiate(build_for_a_gpu, tmp_path):
    with mock.patch("warpvet.cuda_build.quick.run", wraps=run) as spy:
        build_for_a_gpu(DECLARED, RIGHT)
    (command,) = (call.args[0] for call in spy.call_args_list if "-include" in call.args[0])
    # GCC's -Q names each function that it reads or instantiates.
    named = subprocess.run([*command, "-Q", "-fsyntax-only"], capture_output=True, text=True, check=True).stderr
    assert 0 < named.count(" [with ") < 3000
