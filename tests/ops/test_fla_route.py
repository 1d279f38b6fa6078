"""What `warpvet.compat.fla.install()` replaces. It lasts for a process, so each test has its own."""

import os
import subprocess
import sys
import textwrap

HEADER = "import sys, torch\nfrom warpvet import ops\nfrom warpvet.compat.fla import install\n"


def run(script, *folders):
    path = os.pathsep.join([*map(str, folders), *filter(None, [os.environ.get("PYTHONPATH")])])
    command = [sys.executable, "-c", HEADER + textwrap.dedent(script)]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_model_that_is_imported_later_is_routed():
    run("""
        install()
        install()
        assert "transformers" not in sys.modules
        import inspect
        from transformers.models.qwen3_5 import modeling_qwen3_5 as qwen
        assert qwen.torch_chunk_gated_delta_rule is ops.chunk_gated_delta_rule
        assert qwen.torch_recurrent_gated_delta_rule is ops.fused_recurrent_gated_delta_rule
        assert "class Qwen3_5GatedDeltaNet" in inspect.getsource(qwen)
        try:
            import transformers.models.qwen3_5.modeling_nothing
        except ModuleNotFoundError:
            sys.exit()
        sys.exit("it imported a module that does not exist")
    """)


def test_layers_are_routed_and_other_operators_are_not(tmp_path):
    """On a stand-in for an fla that has only KDA."""
    takes_kda = "from fla.ops.kda import chunk_kda, chunk_kda as alias, fused_recurrent_kda"
    files = {
        "__init__.py": "import fla.layers.early",
        "ops/__init__.py": f"{takes_kda}\nimport fla.ops.other",
        "ops/other.py": takes_kda,
        "ops/kda/__init__.py": "from fla.ops.kda.own import chunk_kda, fused_recurrent_kda",
        "ops/kda/own.py": "def chunk_kda(): pass\ndef fused_recurrent_kda(): pass",
        "layers/early.py": takes_kda,
        "layers/late.py": takes_kda,
    }
    for name, text in files.items():
        (tmp_path / "fla" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "fla" / name).write_text(text)
    script = """
        install()
        import fla.layers.late
        for module in (fla.ops, fla.layers.early, fla.layers.late):
            assert module.chunk_kda is module.alias is ops.chunk_kda, module
            assert module.fused_recurrent_kda is ops.fused_recurrent_kda, module
        assert fla.ops.other.chunk_kda is fla.ops.kda.own.chunk_kda is not ops.chunk_kda
    """
    run(script, tmp_path)
