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
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nif 'warpvet.worker' in sys.orig_argv:\n"
        f"    import torch._dynamo, {module}\n    del {module}.{name}\n"
    )
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    files = [EXAMPLES / "softplus.py", EXAMPLES / "softplus_right.py"]
    command = [sys.executable, "-m", "warpvet", "check", *files, "--device", "sim", "--format", "json"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 3, done.stdout + done.stderr
    reason = json.loads(done.stdout)["reason"]
    assert module in reason and name in reason
