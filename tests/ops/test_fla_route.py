"""What `warpvet.compat.fla.install()` replaces. It lasts for a process, so each test has its own."""

import importlib.util
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from running import device_of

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
        assert "transformers.models.qwen3_5.modeling_qwen3_5" not in sys.modules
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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "layer", "sizes"),
    [
        ("gdn2", "GatedDeltaNet2", "head_dim=64, expand_v=1, use_short_conv=False"),
        ("kda", "KimiDeltaAttention", "head_dim=64, expand_v=1, use_short_conv=False"),
        ("gated_deltanet", "GatedDeltaNet", "head_dim=64, expand_v=1, use_short_conv=False"),
        ("delta_net", "DeltaNet", "use_short_conv=False"),
        ("gla", "GatedLinearAttention", "expand_k=1"),
        ("simple_gla", "SimpleGatedLinearAttention", "expand_k=1, use_short_conv=False"),
        ("linear_attn", "LinearAttention", "expand_k=1"),
    ],
)
def test_a_layer_of_fla_gives_what_it_gave_before(module, layer, sizes):
    """Both libraries' kernels run on the simulator."""
    device_of("sim:sm_90a")
    spec = importlib.util.find_spec("fla")
    if spec is None or not any(Path(folder, "layers").is_dir() for folder in spec.submodule_search_locations):
        pytest.skip("needs flash-linear-attention")
    run(f"""
        import os
        from triton.runtime.autotuner import Autotuner
        from warpvet.worker.device import Device
        Device("sim", "sm_90a")
        os.environ["WARPVET_BACKEND"] = "sim:sm_90a"
        Autotuner._bench = lambda *args, **kwargs: [0.0] * 3
        from fla.layers.{module} import {layer}
        from fla.models.utils import Cache
        torch.manual_seed(0)
        layer = {layer}(hidden_size=64, num_heads=1, layer_idx=0, {sizes}).bfloat16()
        x = torch.randn(1, 100, 64).bfloat16()
        with torch.no_grad():
            before = layer(x)[0].float()
        install()
        with torch.autograd.profiler.profile() as profile:
            after = layer(x)[0]
            after.square().sum().backward()
        assert "warpvet::recurrence_backward" in [event.name() for event in profile.kineto_results.events()]
        assert all(weight.grad.isfinite().all() for weight in layer.parameters())
        cache = Cache()
        with torch.no_grad():
            decoded = [layer.eval()(part, past_key_values=cache, use_cache=True)[0] for part in x.split([98, 1, 1], 1)]
        for found, expected in (after, before), (torch.cat(decoded[1:], 1), before[:, 98:]):
            assert (found - expected).norm() < 0.02 * expected.norm()
    """)
