"""Each kernel that this GPU runs, under NVIDIA's compute-sanitizer. Run as a program, it makes the launches."""

import os
import shutil
import subprocess
import sys
from unittest import mock

import pytest
import torch

from warpvet.ops import _places
from warpvet.ops._samples import GATES, function_of, sample


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["", "sm_80"], ids=["own", "sm_80"])
@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck", "initcheck"])
def test_compute_sanitizer_is_clean(tool, backend):
    if not torch.cuda.is_available() or not shutil.which("compute-sanitizer"):
        pytest.skip("needs an NVIDIA GPU and compute-sanitizer")
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9", "--print-limit", "8"]
    # With PyTorch's cache, an access past one tensor would land unnoticed in another.
    environment = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1", "WARPVET_BACKEND": backend}
    command += [sys.executable, __file__, tool, *GATES]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    print(ended.stdout, ended.stderr)
    assert ended.returncode == 0 and set(GATES) <= set(ended.stdout.splitlines())


def full_of_nan(place, shape, dtype):
    """A workspace is in bytes, and stays unwritten."""
    tensor = torch.empty(shape, dtype=dtype, device=place.device)
    return tensor.fill_(torch.nan) if dtype.is_floating_point else tensor


def launch(member, prefix, tokens, dtype, keys, values, sees_all_stores=True, spoils=False, heads=2, **options):
    """initcheck takes what TMA stores to be unwritten, and a full chunk's gradients leave by TMA.

    Where it would so miss a store, the gradients start as NaN instead, which shows any that is not written. Those of
    grouped heads pass through the workspace, so there the heads are not grouped.
    """
    inputs = sample(member, (1, tokens, heads, keys, values), dtype, states=3, group=2 if sees_all_stores else 1)
    inputs["v"][0, 50, 0, 3] = torch.nan if spoils else 1
    if "g" in inputs and dtype == torch.float16:
        # The first sequence's initial state then has its gradient found again.
        inputs["g"][0, 0] = -20
    if "beta" in inputs:
        inputs["beta"][0, 5] = 0
    if "normalize" in options:
        inputs |= {"q": inputs["q"].abs(), "k": inputs["k"].abs()}
    leaves = {name: one.cuda().requires_grad_() for name, one in inputs.items()}
    options |= {"cu_seqlens": torch.tensor([0, 37, 37, tokens - 5]).cuda(), "disable_recompute": tokens == 100}
    options["use_qk_l2norm_in_kernel"] = "normalize" not in options
    o, state = function_of(member, prefix)(**leaves, output_final_state=True, **options)
    outputs = o, *(state if isinstance(state, tuple) else [state])
    with mock.patch.object(_places.Place, "empty", _places.Place.empty if sees_all_stores else full_of_nan):
        gradients = torch.autograd.grad(outputs, list(leaves.values()), [torch.randn_like(one) for one in outputs])
    assert all([one.cpu().isfinite().all() for one in (*outputs, *gradients)]) != spoils
    torch.cuda.synchronize()


def serve(member, prefix, keys, values, slots, **options):
    """Two of the slots are outside the pool."""
    inputs = {name: one.cuda() for name, one in sample(member, (1, 9, 2, keys, values), states=4).items()}
    inputs["initial_state"] = inputs["initial_state"].mT.contiguous() if options else inputs["initial_state"]
    tables = {"cu_seqlens": torch.tensor([0, 2, 4, 7]).cuda(), "ssm_state_indices": torch.tensor(slots).cuda()}
    assert all([one.cpu().isfinite().all() for one in function_of(member, prefix)(**inputs, **tables, **options)])


def step(member, keys, **options):
    inputs = {name: one.cuda() for name, one in sample(member, (3, 1, 2, keys, keys), states=3).items()}
    found = function_of(member, "fused_recurrent")(
        **inputs, ssm_state_indices=torch.tensor([-1, 2, 3]).cuda(), **options
    )
    assert all([one.cpu().isfinite().all() for one in found])


if __name__ == "__main__":
    sees_all_stores = sys.argv[1] != "initcheck" or os.environ.get("WARPVET_BACKEND") == "sm_80"
    for member in sys.argv[2:]:
        index = list(GATES).index(member)
        launch(member, "chunk", 1660, torch.bfloat16, 128, 128, sees_all_stores)
        launch(member, "chunk", 240, torch.float16, *[(64, 64), (64, 128), (128, 64)][index % 3], sees_all_stores)
        launch(member, "chunk", 100, torch.bfloat16, 128, 128)
        launch(member, "chunk", 240, torch.bfloat16, *[(256, 320), (96, 192)][index % 2], sees_all_stores)
        launch(member, "chunk", 140, torch.bfloat16, *[(72, 40), (136, 72)][index % 2], sees_all_stores, spoils=True)
        launch(member, "chunk", 100, torch.bfloat16, 256, 72)
        if GATES[member].get("g") != "k":
            # With so many heads, a block of the reverse scan sends two slabs of V.
            launch(member, "chunk", 240, torch.bfloat16, 96, 192, sees_all_stores, heads=16)
        else:
            # With so many heads, Hopper's forward is one kernel, and so is its backward.
            launch(member, "chunk", 240, torch.bfloat16, 128, 128, sees_all_stores, heads=28)
        launch(member, "fused_recurrent", 60, torch.float32, 40, 24)
        serve(member, "chunk", 128, 128, [-1, 3, 4])
        serve(member, "fused_recurrent", *[(128, 128), (200, 37)][index % 2], [[-1, 0], [3, 1], [4, 2]])
        serve(member, "fused_recurrent", *[(64, 40), (128, 128)][index % 2], [-1, 3, 4], state_v_first=True)
        step(member, (64, 128, 256)[index % 3], state_v_first=index % 2 == 1)
        if member == "linear_attn":
            for dtype, keys, values in (torch.bfloat16, 128, 128), (torch.bfloat16, 40, 200), (torch.float16, 64, 328):
                launch(member, "chunk", 240, dtype, keys, values, normalize=True)
        print(member, flush=True)
