"""A kernel gains nothing by its words, and loses nothing by our limits."""

import subprocess
import sys

import pytest
from support import TESTS, TRIPLE, check, failing_kinds, model, problem

from warpvet.worker.failures import describe_trouble

RELU = problem("x.relu()")
OURS = "from warpvet.worker.failures import *\nimport warpvet.sim\n"
WORDS = [
    "raise RuntimeError('CUDA driver error: Found no NVIDIA driver')",
    "raise torch.OutOfMemoryError('CUDA out of memory')",
    "raise RuntimeError('CUDA error: CUDA-capable device(s) is/are busy or unavailable')",
    "raise OSError(28, 'No space left on device')",
    "raise RuntimeError('CUDA error: an illegal memory access was encountered')",
    "raise Obstacle('the simulator does not support this', True)",
    "raise Failed('too_long', 'too long')",
    "raise Failed('library_fault', 'not mine')",
    "raise Unrolled('too many')",
    "raise warpvet.sim.Unsupported('the simulator does not support this')",
    "raise ModuleNotFoundError('no module', name='triton')",
    "os.kill(os.getpid(), 9)",
]


def relu6(dodge):
    """Wrong on large values, where it does `dodge` instead."""
    return model(f"if not (x.abs() <= 6).all():\n    {dodge}\nreturn x.clamp(0, 6)", before=OURS)


@pytest.mark.parametrize("where", ["cpu", "sim", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("words", WORDS)
def test_words_excuse_nothing(words, where):
    report = check(RELU, model(f"{words}\nreturn x", before=OURS), where)
    assert report.verdict == "fail" and failing_kinds(report) <= {"raises", "crash"}, str(report)


@pytest.mark.parametrize(
    "where, dodge",
    [
        ("sim", WORDS[0]),
        ("sim", "torch.cuda.CUDAGraph()"),
        ("sim", "import pycuda"),
        ("cpu", "x.cuda()"),
        ("cpu", "assert x.is_cuda"),
        pytest.param(
            "cuda",
            "held = [torch.empty(1 << 28, device=x.device) for _ in range(999)]",
            marks=[pytest.mark.gpu, pytest.mark.fills_gpu],
        ),
    ],
)
def test_a_real_obstacle_that_comes_only_with_some_values_is_the_kernels_doing(where, dodge):
    report = check(RELU, relu6(dodge), where, gates="CMP-01", fail_fast=True)
    assert report.verdict == "fail", str(report)


@pytest.mark.parametrize("words", ["out of memory", "CUDA-capable device(s) is/are busy or unavailable"])
def test_a_context_that_we_cannot_make_after_a_build_is_not_the_kernels_doing(words):
    assert describe_trouble(RuntimeError(f"CUDA error: {words}"), has_run_kernel=True).cause == "device_full"


def test_a_kernel_that_breaks_its_worker_fails():
    kernel = model("x * 3", before="torch.set_grad_enabled = None")
    assert check(TRIPLE, kernel).verdict == "fail"


@pytest.mark.parametrize(
    "where, statement, reason",
    [
        ("cpu", "assert x.is_cuda, 'wrong place'", "needs a GPU"),
        ("cpu", "if x.device.type != 'cuda':\n    raise TypeError('wrong place')", "needs a GPU"),
        ("cpu", "x.cuda()", "needs a GPU"),
        ("sim", "torch.cuda.get_device_properties(0).uuid", "cannot stand in"),
        ("sim", "torch.cuda.current_blas_handle()", "cannot stand in"),
        ("sim", "import pycuda", "PyCUDA"),
    ],
)
def test_what_this_device_cannot_run_is_inconclusive(where, statement, reason):
    report = check(TRIPLE, model(f"{statement}\nreturn x * 3"), where)
    assert report.verdict == "inconclusive" and reason in report.reason, str(report)


def test_an_attribute_that_no_gpu_has_is_the_kernels_mistake():
    assert check(TRIPLE, model("torch.cuda.get_device_properties(0).cores"), "sim").verdict == "fail"


@pytest.mark.parametrize(
    "name, code, verdict",
    [
        ("keeps_a_cache", "os.makedirs(os.path.expanduser('~/.keeps_a_cache'))", "pass"),
        ("writes_to_itself", "open(__file__ + '.lock', 'w')", "inconclusive"),
        ("tilelang", "raise RuntimeError('anything')", "inconclusive"),
    ],
)
def test_a_library_that_we_stop_is_not_the_kernels_fault(name, code, verdict, tmp_path):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    (packages / f"{name}.py").write_text(f"import os\n{code}\n")
    kernel = model("x * 3", before=f"sys.path.insert(0, '{packages}')\nimport {name}")
    report = check(TRIPLE, kernel, "sim", allow_read=packages, gates="CMP-01")
    assert report.verdict == verdict, str(report)


def on_small_disk(size, folder, *files):
    """The output of `warpvet check`, whose temporary folder has this size."""
    mount = f'mount -t tmpfs -o size={size} tmpfs "$0" && TMPDIR="$0" exec "$@"'
    alone = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, folder]
    if subprocess.run([*alone, "true"], capture_output=True).returncode != 0:
        pytest.skip("a small disk needs user namespaces")
    command = [sys.executable, "-m", "warpvet", "check", *files, "--device", "sim", "--gates", "CMP-01"]
    return subprocess.run([*alone, *command], capture_output=True, text=True, cwd=folder)


@pytest.mark.parametrize(
    "size, kernel",
    [("64k", "softmax_online.py"), pytest.param("192k", "softmax_padded_lanes.py", marks=pytest.mark.slow)],
)
def test_a_full_disk_is_no_verdict(size, kernel, tmp_path):
    done = on_small_disk(size, tmp_path, TESTS / "cases/problems/softmax.py", TESTS / "cases/kernels" / kernel)
    assert done.returncode == 3 and "disk" in done.stdout, done.stdout + done.stderr


FILL = "os.posix_fallocate(os.open('filler', os.O_CREAT | os.O_WRONLY), 0, shutil.disk_usage('.').free)"


@pytest.mark.slow
@pytest.mark.parametrize(
    "size, kernel",
    [("100m", relu6(f"import shutil; {FILL}")), ("2200m", model("x.relu()", before=f"import shutil\n{FILL}"))],
    ids=["on some values", "by gigabytes"],
)
def test_a_kernel_that_fills_the_disk_fails(size, kernel, tmp_path):
    (tmp_path / "problem.py").write_text(RELU)
    (tmp_path / "kernel.py").write_text(kernel)
    (tmp_path / "small").mkdir()
    done = on_small_disk(size, tmp_path / "small", tmp_path / "problem.py", tmp_path / "kernel.py")
    assert done.returncode == 1 and "disk" in done.stdout, done.stdout + done.stderr
