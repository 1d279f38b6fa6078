"""A wrong argument gets an error that says what was expected, and what came."""

import random
import re
import warnings

import pytest
import torch
from running import MEMBERS, device_of

from warpvet import UsageError, ops
from warpvet.ops import _keywords, _passes
from warpvet.ops._samples import function_of, sample

GOOD = sample("kda", (1, 6, 2, 4, 3), torch.float32)
WRONG = {
    "q must have shape [B, T, H, K], and has [6, 2, 4]": {"q": GOOD["q"][0]},
    "k must have shape [B, T, H, K] = [1, 6, 2, 4], and has [1, 5, 2, 4]": {"k": GOOD["k"][:, 1:]},
    "v must have a multiple of q's 2 heads, and has 1": {"v": GOOD["v"][:, :, :1]},
    "g must have shape [B, T, HV, K] = [1, 6, 2, 4], and has [1, 6, 2]": {"g": GOOD["beta"]},
    "kda needs g of shape [B, T, HV, K], and got none": {"g": None},
    "beta must be bfloat16, float16, float32 or float64, and is int64": {"beta": GOOD["beta"].long()},
    "beta must be bfloat16, float16, float32 or float64, and is bool": {"beta": GOOD["beta"].bool()},
    "v must be a tensor, and is a list": {"v": [1.0]},
    "q must be a tensor, and is a NoneType": {"q": None},
    "k must be a dense tensor, and is torch.sparse_coo": {"k": GOOD["k"].to_sparse()},
    "g must be on cpu, and is on meta": {"g": GOOD["g"].to("meta")},
    "scale must be a number or None, and is a Tensor": {"scale": GOOD["q"]},
    "initial_state must have shape [N, HV, K, V] = [1, 2, 4, 3], and has [1, 2, 3, 4]": {
        "initial_state": torch.ones(1, 2, 3, 4)
    },
    "cu_seqlens must be int32 or int64, and is float32": {"cu_seqlens": torch.tensor([0.0, 6.0])},
    "cu_seqlens must have shape [N + 1], and has [1, 2]": {"cu_seqlens": torch.tensor([[0, 6]])},
    "cu_seqlens must start at 0, and starts at 1": {"cu_seqlens": torch.tensor([1, 6])},
    "cu_seqlens must never fall, and goes from 4 to 2 at index 2": {"cu_seqlens": torch.tensor([0, 4, 2])},
    "cu_seqlens must stay within the 6 tokens, and is 7 at index 1": {"cu_seqlens_cpu": torch.tensor([0, 7])},
    "cu_seqlens_cpu is a copy of cu_seqlens, which is missing": {"cu_seqlens_cpu": torch.tensor([0, 6])},
    "initial_state is a pair only with normalize": {"initial_state": (None, None)},
    "inplace_final_state needs initial_state": {"inplace_final_state": True},
    "use_gate_in_kernel needs A_log or lower_bound": {"use_gate_in_kernel": True},
    "lower_bound must be a finite number below 0, and is 1": {"use_gate_in_kernel": True, "lower_bound": 1},
    "doubling beta needs its sigmoid": {"allow_neg_eigval": True},
    "there must be one gate, and there are g and gk": {"gk": GOOD["g"]},
    "does not support the argument head_first": {"head_first": True},
    "does not support the argument return_intermediate_states": {"return_intermediate_states": True},
    "no argument initial_states; did you mean initial_state?": {"initial_states": torch.ones(1, 2, 4, 3)},
    "no argument cu_seq_lens; did you mean cu_seqlens?": {"cu_seq_lens": [0, 2, 6]},
    "no argument use_qk_l2norm; did you mean use_qk_l2norm_in_kernel?": {"use_qk_l2norm": True},
    "no argument Scale; did you mean scale?": {"Scale": 1.0},
    "no argument slots, and a tensor is never ignored": {"slots": torch.tensor([0])},
    "no argument memory, and a tensor is never ignored": {"memory": (None, GOOD["q"])},
}


@pytest.mark.parametrize("message", WRONG)
def test_a_wrong_argument_is_named(message):
    with pytest.raises(UsageError, match=re.escape(message)):
        ops.chunk_kda(**GOOD | WRONG[message])


def test_any_one_wrong_size_is_refused():
    draw = random.Random(1)
    for _ in range(200):
        member = draw.choice(MEMBERS)
        inputs = sample(member, (2, 3, 2, 4, 5), states=2)
        name = draw.choice(list(inputs))
        shape = list(inputs[name].shape)
        shape[draw.randrange(len(shape))] += draw.choice([-1, 1, 3])
        with pytest.raises(UsageError, match="must have"):
            function_of(member)(**inputs | {name: inputs[name].new_zeros(shape)})


@pytest.mark.parametrize(
    "backend, change, message",
    [
        ("fastest", {}, "WARPVET_BACKEND must be one of cpu, portable, sm_80, sm_90a"),
        ("sm_90a", {}, "must be on a CUDA device for WARPVET_BACKEND=sm_90a, and are on cpu"),
        ("sim:sm_90a", {"g": GOOD["g"].double()}, "on a GPU g must be bfloat16, float16 or float32, and is float64"),
        ("sim:sm_90a", dict.fromkeys("qkg", torch.ones(1, 6, 2, 257)), "K must be at most 256, and is 257"),
    ],
)
def test_what_a_back_end_cannot_take_is_refused(backend, change, message, monkeypatch):
    monkeypatch.setenv("WARPVET_BACKEND", backend)
    with pytest.raises(UsageError, match=re.escape(message)):
        ops.chunk_kda(**GOOD | change)


def test_falling_back_warns_once_and_decoding_never(monkeypatch):
    monkeypatch.setenv("WARPVET_BACKEND", "sim:sm_90a")
    monkeypatch.setattr(_passes, "_warned", set())
    device_of("sim:sm_90a")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ops.fused_recurrent_kda(**GOOD)
        assert not caught
        ops.chunk_kda(**GOOD)
        ops.chunk_kda(**GOOD)
    assert len(caught) == 1 and "multiples of 8, and got float32 with 4 and 3" in str(caught[0].message)


def test_the_old_name_of_state_v_first_warns_as_in_fla():
    q, v = torch.rand(1, 3, 1, 4), torch.rand(1, 3, 1, 6)
    with pytest.warns(DeprecationWarning, match="state_v_first") as warned:
        _, state = ops.fused_recurrent_gla(q, q, v, output_final_state=True, transpose_state_layout=True)
    assert state.shape == (1, 1, 6, 4) and warned[0].filename == __file__
    with pytest.raises(UsageError, match="both were given"):
        ops.fused_recurrent_gla(q, q, v, state_v_first=True, transpose_state_layout=True)


def test_any_option_with_one_letter_wrong_is_refused():
    draw = random.Random(2)
    for name in sorted(name for name in _keywords.OPTIONS if len(name) > 4):
        at = draw.randrange(len(name))
        for wrong in name[:at] + name[at + 1 :], name[:at] + "x" + name[at:], name[:at] + "x" + name[at + 1 :]:
            with pytest.raises(UsageError, match="did you mean"):
                ops.chunk_kda(**GOOD, **{wrong: True})


@pytest.mark.parametrize("compiles", [False, True])
def test_only_keywords_that_are_known_to_mean_nothing_are_ignored_in_silence(compiles):
    function = torch.compile(ops.chunk_kda, fullgraph=True, backend="eager") if compiles else ops.chunk_kda
    expected = ops.chunk_kda(**GOOD)[0]
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "warpvet")
        assert torch.equal(function(**GOOD, use_cache=True, position_ids=torch.arange(6), chunk_size=32)[0], expected)
    with pytest.warns(UserWarning, match="no argument layer_number"):
        assert torch.equal(function(**GOOD, layer_number=3)[0], expected)


@pytest.mark.parametrize("prefix", ["chunk", "fused_recurrent"])
def test_gated_delta_net_ignores_a_lower_bound_as_fla_does(prefix):
    function = function_of("gated_delta_rule", prefix)
    inputs = sample("gated_delta_rule", (1, 6, 2, 4, 3)) | {"use_gate_in_kernel": True, "A_log": torch.zeros(2)}
    with pytest.warns(UserWarning, match="no lower_bound"):
        assert torch.equal(function(**inputs, lower_bound=-5.0)[0], function(**inputs)[0])
