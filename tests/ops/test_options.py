"""Each option against the same thing done in PyTorch round the plain recurrence, in fp64."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from running import EVERYWHERE, GATED, MEMBERS, assert_within, cases, check, device_of, run, watching

from warpvet import ops
from warpvet.ops._samples import GATES, bound, function_of, sample, truth

SHAPE = 1, 100, 2, 64, 64
# Every architecture has the same kernel for normalised linear attention.
NOT_TWICE = [backend for backend in EVERYWHERE if not backend.endswith("sm_80")]
WITH_BETA = [member for member in MEMBERS if "beta" in GATES[member]]
GATE_CURVES = [row for row in itertools.product(GATED, (None, -5.0)) if row != ("gated_delta_rule", -5.0)]


def normal(*shape, seed=5):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def agree(backend, function, by_hand, inputs, most, by_token=False):
    expected = truth(by_hand, inputs)
    assert_within(truth(function, inputs), expected, 1e-11)
    assert_within(run(backend, function, inputs, by_token=by_token), expected, most)


def with_options(member, **options):
    return lambda **inputs: function_of(member)(**inputs, **options)


@pytest.mark.parametrize("backend, member", cases(EVERYWHERE, *MEMBERS, share=0.2))
def test_l2norm_of_grouped_heads(backend, member):
    def by_hand(q, k, **others):
        q, k = ((one / (one.square().sum(-1, True) + 1e-6).sqrt()).repeat_interleave(2, 2) for one in (q, k))
        return function_of(member)(q=q, k=k, **others)

    inputs = sample(member, (1, 100, 4, 64, 64), group=2)
    inputs |= {"q": normal(1, 100, 2, 64).bfloat16() * 3, "k": normal(1, 100, 2, 64, seed=6).bfloat16() / 5}
    agree(backend, with_options(member, use_qk_l2norm_in_kernel=True), by_hand, inputs, bound(member))


@pytest.mark.parametrize("backend, group", cases(EVERYWHERE, 3, 7, share=0.5))
def test_a_group_of_heads_that_is_no_power_of_two(backend, group):
    inputs = sample("gated_delta_rule", (1, 40, 3 * group, 64, 64), group=group)
    check(backend, function_of("gated_delta_rule"), inputs, bound("gated_delta_rule"))


@pytest.mark.parametrize("backend, member, least", cases(EVERYWHERE, *GATE_CURVES, share=0.2))
def test_the_gate_inside_the_kernel(backend, member, least):
    def by_hand(g, A_log, dt_bias, **others):
        rate = A_log.exp().view(-1, *[1] * (g.ndim - 3))
        raw = g + dt_bias.view(g.shape[2:])
        return function_of(member)(g=least * (rate * raw).sigmoid() if least else -rate * F.softplus(raw), **others)

    inputs = sample(member, (1, 100, 8, 64, 64))
    shape = inputs["g"].shape
    inputs |= {"g": normal(*shape).bfloat16(), "A_log": normal(8) / 4, "dt_bias": normal(shape[2:].numel()) / 2 - 3}
    # A parameter's gradient is a sum of terms of both signs, and may be far smaller than they are.
    bounds = dict.fromkeys(["o", "state", *(f"d{name}" for name in inputs)], bound(member))
    bounds |= {"dA_log": 2e-2, "ddt_bias": 2e-2}
    agree(backend, with_options(member, use_gate_in_kernel=True, lower_bound=least), by_hand, inputs, bounds)


@pytest.mark.parametrize("backend, member, height", cases(EVERYWHERE, *itertools.product(WITH_BETA, (1, 2)), share=0.2))
def test_the_sigmoid_inside_the_kernel(backend, member, height):
    def by_hand(beta, **others):
        return function_of(member)(beta=height * beta.sigmoid(), **others)

    inputs = sample(member, SHAPE) | {"beta": normal(*SHAPE[:3]).bfloat16()}
    function = with_options(member, use_beta_sigmoid_in_kernel=True, allow_neg_eigval=height == 2)
    agree(backend, function, by_hand, inputs, bound(member))


@pytest.mark.parametrize("backend, member", cases(EVERYWHERE, *MEMBERS, share=0.2))
def test_states_with_v_first(backend, member):
    def by_hand(initial_state, **others):
        o, state = function_of(member)(initial_state=initial_state.mT, **others)
        return o, state.mT

    inputs = sample(member, (1, 70, 2, 64, 128), states=1)
    inputs["initial_state"] = inputs["initial_state"].mT.contiguous()
    agree(backend, with_options(member, state_v_first=True), by_hand, inputs, bound(member))


@pytest.mark.parametrize("backend, member", cases(EVERYWHERE, *MEMBERS, share=0.2))
def test_offsets_keep_sequences_apart(backend, member):
    offsets = 0, 3, 67, 140

    def by_hand(initial_state, output_final_state, **inputs):
        parts = [
            function_of(member)(
                **{name: tensor[:, first:end] for name, tensor in inputs.items()},
                initial_state=initial_state[index : index + 1],
                output_final_state=True,
            )
            for index, (first, end) in enumerate(itertools.pairwise(offsets))
        ]
        return torch.cat([o for o, _ in parts], 1), torch.cat([state for _, state in parts])

    def function(**inputs):
        table = torch.tensor(offsets, dtype=torch.int32)
        return function_of(member)(**inputs, cu_seqlens=table.to(inputs["q"].device), cu_seqlens_cpu=table)

    agree(backend, function, by_hand, sample(member, (1, 140, 1, 64, 64), states=3), bound(member))


@pytest.mark.parametrize("backend, dtype", cases(EVERYWHERE, torch.bfloat16, torch.float16, share=0.5))
def test_linear_attention_is_normalised_by_default(backend, dtype):
    def function(initial_state, z, **others):
        return ops.chunk_linear_attn(initial_state=(initial_state, z), **others)

    def by_hand(q, k, z, **others):
        o, state = function_of("linear_attn")(q=q, k=k, **others)
        sums = z + k.cumsum(1)
        return o / ((q * sums).sum(-1, True) / 8 + 1e-10), (state, sums[:, -1:])

    inputs = sample("linear_attn", SHAPE, dtype, states=1)
    inputs |= {"q": inputs["q"].abs(), "k": inputs["k"].abs(), "z": normal(1, 1, 2, 64).abs()}
    # With a mean, dq is a small difference of the numerator's share and the denominator's.
    inputs["v"] += 3
    agree(backend, function, by_hand, inputs, bound("linear_attn"))


NORMALISED = [
    (dtype, *sizes)
    for dtype in (torch.bfloat16, torch.float16)
    for sizes in ((8, 16), (128, 128), (72, 200), (256, 64), (40, 328), (64, 520))
]


@pytest.mark.parametrize("backend, dtype, keys, values", cases(NOT_TWICE, *NORMALISED, share=0.25))
def test_normalised_gradients_keep_their_digits_late_in_a_sequence(backend, dtype, keys, values):
    """There the sums that cancel are largest, and the gradients too small to count in a whole tensor's error."""
    inputs = sample("linear_attn", (1, 1100, 2, keys, values), dtype, group=2)
    inputs |= {"q": inputs["q"] + 1, "k": inputs["k"] + 1, "v": inputs["v"] + 3}
    options = {"normalize": True, "cu_seqlens": torch.tensor([0, 30, 30, 1090]), "state_v_first": keys > values}
    found = run(backend, function_of("linear_attn"), inputs, **options)
    expected = truth(function_of("linear_attn"), inputs, **options)
    assert_within(found, expected, bound("linear_attn"))
    assert_within(*({"dq": side["dq"][:, 1000:]} for side in (found, expected)), 2e-2)


@pytest.mark.parametrize("backend", cases(NOT_TWICE, share=0.5))
def test_normalised_sums_may_pass_the_range_of_float16(backend):
    inputs = sample("linear_attn", (1, 200, 1, 64, 64), torch.float16)
    inputs |= {"q": (inputs["q"] + 1) * 50, "k": (inputs["k"] + 1) * 50, "v": (inputs["v"] + 3) * 100}
    found = check(backend, function_of("linear_attn"), inputs, bound("linear_attn"), normalize=True)
    assert found["state"].min() > torch.finfo(torch.float16).max


@pytest.mark.parametrize("backend, member", cases(EVERYWHERE, *MEMBERS, share=0.15))
def test_the_initial_states_gradient_alone_is_the_same(backend, member):
    inputs = {name: one.to(device_of(backend)) for name, one in sample(member, SHAPE, states=1).items()}
    inputs["q"][0, 80, 0, 5] = torch.nan

    def gradient(*names):
        leaves = {name: inputs[name].clone().requires_grad_() for name in ("initial_state", *names)}
        with watching(backend):
            o, _ = function_of(member)(**inputs | leaves)
            return torch.autograd.grad(o, list(leaves.values()), inputs["v"])[0]

    alone = gradient()
    torch.testing.assert_close(alone, gradient("k"), rtol=0, atol=0, equal_nan=True)
    assert alone[0, 1].isfinite().all() and not alone[0, 0, 5].isfinite().any()


@pytest.mark.parametrize("backend, member", cases(EVERYWHERE, *MEMBERS, share=0.2))
def test_any_strides_and_any_start(backend, member):
    def function(q, k, v, initial_state, **others):
        q = q.transpose(1, 2).contiguous().transpose(1, 2)
        k = F.pad(k, (1, 0))[..., 1:]
        v = v.repeat_interleave(2, 3)[..., ::2]
        o, state = function_of(member)(q=q, k=k, v=v, initial_state=initial_state.mT.contiguous().mT, **others)
        # Gradients come back with other strides too.
        return o.mT.contiguous().mT, state.mT.contiguous().mT

    agree(backend, function, function_of(member), sample(member, (2, 70, 2, 64, 64), states=2), bound(member))


@pytest.mark.parametrize("backend, member", cases(EVERYWHERE, *MEMBERS, share=0.2))
def test_a_call_gives_only_what_is_asked_for(backend, member):
    inputs = {name: one.to(device_of(backend)) for name, one in sample(member, SHAPE).items()}
    expected = run(
        backend,
        lambda **given: (lambda o, state: (o, state * 0))(*function_of(member)(**given)),
        inputs,
        torch.ones(()).expand(inputs["v"].shape),
    )
    with watching(backend) as watcher:
        o, state = function_of(member)(**inputs)
        assert state is None and not o.requires_grad and torch.equal(o.cpu(), expected["o"])
        inputs["k"].requires_grad_()
        function_of(member)(**inputs)[0].sum().backward()
    assert torch.equal(inputs["k"].grad.cpu(), expected["dk"]) and not watcher.mended


def test_gates_that_are_left_out_or_come_in_another_form():
    kda = sample("kda", (2, 9, 3, 4, 5), torch.float64)
    g, beta, rates = kda.pop("g"), kda.pop("beta"), -torch.arange(3.0).double()
    plain = ops.chunk_linear_attn(**kda, normalize=False)
    pairs = [
        (ops.fused_recurrent_gated_delta_rule(**kda, gk=g, beta=beta), ops.chunk_kda(**kda, g=g, beta=beta)),
        (ops.fused_recurrent_gated_delta_rule(**kda), ops.chunk_delta_rule(**kda, beta=torch.ones_like(beta))),
        (ops.chunk_simple_gla(**kda, g_gamma=rates), ops.chunk_simple_gla(**kda, g=rates.repeat(2, 9, 1))),
        (ops.chunk_simple_gla(**kda), plain),
        (ops.fused_recurrent_gla(**kda), plain),
        (ops.fused_recurrent_linear_attn(**kda), plain),
        (ops.chunk_linear_attn(**kda, normalize=False, use_cache=True, attention_mask=None, head_first=False), plain),
    ]
    assert [torch.equal(found[0], expected[0]) for found, expected in pairs] == [True] * len(pairs)


MIXED = [
    ("chunk", "bfloat16", "float32", "bfloat16"),
    ("chunk", "float32", "float16", "float16"),
    ("chunk", "bfloat16", "bfloat16", "float16"),
    ("chunk", "bfloat16", "bfloat16", "float32"),
    ("fused_recurrent", "bfloat16", "float32", "bfloat16"),
]


@pytest.mark.parametrize("backend, prefix, q, k, v", cases(EVERYWHERE, *MIXED, share=0.3))
def test_q_k_and_v_may_differ_in_dtype(backend, prefix, q, k, v):
    function, inputs = function_of("gla", prefix), sample("gla", (1, 70, 1, 64, 64), torch.float32)
    # Past float16's range, where its own type allows.
    inputs["q"] *= 1e6 if v == "float32" or q == "float32" else 1
    inputs |= {name: inputs[name].to(getattr(torch, dtype)) for name, dtype in zip("qkv", (q, k, v), strict=True)}
    options = {"use_qk_l2norm_in_kernel": v == "float16" and q == "float32"}
    found = run(backend, function, inputs, by_token=prefix != "chunk", **options)
    assert_within(found, truth(function, inputs, **options), bound("gla"))
    assert [found[name].dtype for name in ("dq", "dk", "o")] == [inputs[name].dtype for name in "qkv"]
