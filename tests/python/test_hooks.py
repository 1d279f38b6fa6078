"""A version of Triton or PyTorch that lacks a private name gives no verdict, and says which name."""

import json
import os
import subprocess
import sys

import pytest
from support import TESTS

EXAMPLES = TESTS.parent / "examples"


@pytest.mark.parametrize(
    "module, name",
    [
        ("triton.runtime.autotuner", "Autotuner._bench"),
        ("torch.autograd", "_profiler_enabled"),
        pytest.param("triton.runtime.jit", "JITFunction._do_compile", marks=pytest.mark.slow),
        pytest.param("torch.jit._builtins", "_register_builtin", marks=pytest.mark.slow),
        pytest.param("torch._decomp", "decomposition_table", marks=pytest.mark.slow),
    ],
)
def test_a_missing_hook_is_inconclusive_by_name(module, name, tmp_path):
    report = check_without(module, name, EXAMPLES / "softplus_right.py", tmp_path)
    assert report["verdict"] == "inconclusive" and module in report["reason"] and name in report["reason"]


@pytest.mark.parametrize("compiles", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_what_dynamo_lacks_stops_only_a_kernel_that_compiles(compiles, tmp_path):
    kernel = tmp_path / "kernel.py"
    kernel.write_text((EXAMPLES / "softplus_right.py").read_text() + "torch.compile(abs)\n" * compiles)
    name = "InliningInstructionTranslator.get_globals_source_and_value"
    report = check_without("torch._dynamo.symbolic_convert", name, kernel, tmp_path)
    assert report["verdict"] == ("inconclusive" if compiles else "pass")
    assert (name in str(report["reason"])) == compiles


def check_without(module, name, kernel, folder):
    (folder / "sitecustomize.py").write_text(
        "import sys\nif 'warpvet.worker' in sys.orig_argv:\n"
        f"    import torch._dynamo, {module}\n    del {module}.{name}\n"
    )
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    options = "--device sim --gates CMP-01 --level stated --format json".split()
    command = [sys.executable, "-m", "warpvet", "check", EXAMPLES / "softplus.py", kernel, *options]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True, cwd=folder)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)
