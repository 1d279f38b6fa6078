"""Each kernel that this GPU runs, under NVIDIA's compute-sanitizer. Run as a program, it makes the launches."""

import os
import shutil
import subprocess
import sys

import pytest
import torch

from warpvet.ops._samples import GATES, function_of, sample


@pytest.mark.gpu
@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck", "initcheck"])
def test_compute_sanitizer_is_clean(tool):
    if not torch.cuda.is_available() or not shutil.which("compute-sanitizer"):
        pytest.skip("needs an NVIDIA GPU and compute-sanitizer")
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9", "--print-limit", "8"]
    # With PyTorch's cache, an access past one tensor would land unnoticed in another.
    environment = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    command += [sys.executable, __file__, tool]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    print(ended.stdout, ended.stderr)
    assert ended.returncode == 0 and set(GATES) <= set(ended.stdout.splitlines())


def launch(member, prefix, tokens, dtype, keys, values, reads_gradients=True, spoils=False, heads=2, **options):
    """The gradients of grouped heads are read too, by the kernel that sums them."""
    inputs = sample(member, (1, tokens, heads, keys, values), dtype, states=3, group=2 if reads_gradients else 1)
    inputs["v"][0, 50, 0, 3] = torch.nan if spoils else 1
    leaves = {name: one.cuda().requires_grad_() for name, one in inputs.items()}
    options |= {"cu_seqlens": torch.tensor([0, 37, 37, tokens - 5]).cuda(), "disable_recompute": tokens == 100}
    # With over 128 keys, l2norm's backward reads them.
    options["use_qk_l2norm_in_kernel"] = "normalize" not in options and (reads_gradients or keys <= 128)
    o, state = function_of(member, prefix)(**leaves, output_final_state=True, **options)
    outputs = o, *(state if isinstance(state, tuple) else [state])
    gradients = torch.autograd.grad(outputs, list(leaves.values()), [torch.randn_like(one) for one in outputs])
    assert all([one.cpu().isfinite().all() for one in (*outputs, *(gradients if reads_gradients else ()))]) != spoils
    torch.cuda.synchronize()


if __name__ == "__main__":
    # A full chunk's gradients leave by TMA, and initcheck takes what that stores to be unwritten.
    sees_all_stores = sys.argv[1] != "initcheck"
    for index, member in enumerate(GATES):
        launch(member, "chunk", 1660, torch.bfloat16, 128, 128, sees_all_stores)
        launch(member, "chunk", 240, torch.float16, *[(64, 64), (64, 128), (128, 64)][index % 3], sees_all_stores)
        launch(member, "chunk", 100, torch.bfloat16, 128, 128)
        launch(member, "chunk", 240, torch.bfloat16, *[(256, 320), (96, 192)][index % 2], sees_all_stores)
        launch(member, "chunk", 140, torch.bfloat16, *[(72, 40), (136, 72)][index % 2], sees_all_stores, spoils=True)
        launch(member, "chunk", 100, torch.bfloat16, 256, 72)
        if GATES[member].get("g") == "k":
            # With so many heads, Hopper's forward is one kernel.
            launch(member, "chunk", 240, torch.bfloat16, 128, 128, sees_all_stores, heads=28)
        launch(member, "fused_recurrent", 60, torch.float32, 40, 24)
        print(member, flush=True)
    for keys, values in (128, 128), (40, 200):
        launch("linear_attn", "chunk", 240, torch.bfloat16, keys, values, normalize=True)
