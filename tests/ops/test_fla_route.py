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
        assert qwen.torch_chunk_gated_delta_rule.warpvet is ops.chunk_gated_delta_rule
        assert qwen.torch_recurrent_gated_delta_rule.warpvet is ops.fused_recurrent_gated_delta_rule
        assert "class Qwen3_5GatedDeltaNet" in inspect.getsource(qwen)
        try:
            import transformers.models.qwen3_5.modeling_nothing
        except ModuleNotFoundError:
            sys.exit()
        sys.exit("it imported a module that does not exist")
    """)


@pytest.fixture
def small_fla(tmp_path):
    """A stand-in for an fla that has only KDA."""
    takes_kda = "from fla.ops.kda import chunk_kda, chunk_kda as alias, fused_recurrent_kda"
    own = """
        import torch
        @torch.compiler.disable
        def chunk_kda(q, k, v, g, beta, cp_context=None, **kwargs): return "fla", None
        def fused_recurrent_kda(q, k, v, g, beta): return "fla", None
    """
    files = {
        "__init__.py": "import fla.layers.early",
        "ops/__init__.py": f"{takes_kda}\nimport fla.ops.other",
        "ops/other.py": takes_kda,
        "ops/kda/__init__.py": "from fla.ops.kda.own import chunk_kda, fused_recurrent_kda",
        "ops/kda/own.py": textwrap.dedent(own),
        "layers/early.py": takes_kda,
        "layers/late.py": takes_kda,
    }
    for name, text in files.items():
        (tmp_path / "fla" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "fla" / name).write_text(text)
    return tmp_path


def test_layers_are_routed_and_other_operators_are_not(small_fla):
    script = """
        install()
        install()
        import fla.layers.late
        for module in (fla.ops, fla.layers.early, fla.layers.late):
            assert module.chunk_kda is module.alias and module.alias.warpvet is ops.chunk_kda, module
            assert module.fused_recurrent_kda.warpvet is ops.fused_recurrent_kda, module
        assert fla.ops.other.chunk_kda is fla.ops.kda.own.chunk_kda is fla.ops.chunk_kda.__wrapped__
    """
    run(script, small_fla)


def test_the_original_takes_what_we_would_refuse_do_slowly_or_read_otherwise(small_fla):
    device_of("sim:sm_90a")
    script = """
        import os, warnings
        from warpvet.ops._samples import sample
        os.environ["WARPVET_BACKEND"] = "sim:sm_90a"
        warnings.filterwarnings("error", "warpvet")
        install()
        from fla.ops import chunk_kda

        def is_ours(keys=64, dtype=torch.bfloat16, function=chunk_kda, **options):
            return torch.is_tensor(function(**sample("kda", (1, 3, 1, keys, 64), dtype), **options)[0])

        assert is_ours() and is_ours(chunk_size=32)
        assert not is_ours(keys=100) and not is_ours(keys=512) and not is_ours(dtype=torch.float32)
        assert not is_ours(cp_context=object()) and not is_ours(slots=torch.ones(1))
        assert not is_ours(scale=2.0), "this original ignores it"
        assert is_ours(function=torch.compile(chunk_kda, fullgraph=True, backend="eager"))
        assert not is_ours(keys=100, function=torch.compile(chunk_kda, backend="eager"))
    """
    run(script, small_fla)


def test_an_old_driver_is_named(tmp_path):
    device_of("sim:sm_90a")
    source = 'extern "C" int cuDriverGetVersion(int* version) { *version = 12080; return 0; }'
    command = ["c++", "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(command, input=source, text=True, check=True)
    script = "from warpvet import _recurrence; _recurrence.describe_card(0)"
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    ended = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=False)
    assert "CUDA 13 (release 580 or newer), and this one is for CUDA 12.8" in ended.stderr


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
        from warpvet.worker.startup import open_device
        open_device("sim", "sm_90a")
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
