"""Decoding and prefill with a pool of states, against plain calls in fp64."""

import itertools
import random
import re

import pytest
import torch
from running import MEMBERS, ON_GPU, SIMULATED, assert_within, cases, device_of, same_bytes, watching

from warpvet import UsageError, ops
from warpvet.ops._samples import backend, bound, function_of, sample

# Every GPU runs the same decoding kernels.
DECODERS = ["cpu", SIMULATED[0], "portable"]
PREFILLS = ["cpu", *SIMULATED, *ON_GPU]
SIZES = (128, 128), (64, 40), (7, 37), (200, 64)
SLOTS = 12


def pool_for(inputs, seed=3):
    heads, keys, values = inputs["v"].shape[2], inputs["q"].shape[3], inputs["v"].shape[3]
    return torch.randn((SLOTS, heads, keys, values), generator=torch.Generator().manual_seed(seed)) / keys**0.5


def call(where, function, **arguments):
    """Gives the results on the CPU. A pool is copied first, with its strides."""
    device = device_of(where)
    moved = {name: one.to(device, copy=True) if torch.is_tensor(one) else one for name, one in arguments.items()}
    with watching(where):
        o, state = function(**moved)
    if arguments.get("inplace_final_state", "ssm_state_indices" in arguments):
        assert state is moved["initial_state"]
    elif "initial_state" in arguments:
        torch.testing.assert_close(
            moved["initial_state"].cpu(), arguments["initial_state"], rtol=0, atol=0, equal_nan=True
        )
    return {"o": o.cpu(), "state": state.cpu()}


def by_hand(member, inputs, offsets, starts, **options):
    """In fp64, with a plain call for each token. Gives o, and the state after each token."""
    o = torch.zeros(inputs["v"].shape, dtype=torch.float64)
    states = o.new_zeros((o.shape[1], *starts[0].shape))
    for (first, end), state in zip(itertools.pairwise(offsets), starts, strict=True):
        for token in range(first, end):
            one = {name: tensor[:, token : token + 1].double() for name, tensor in inputs.items()}
            with backend("cpu"):
                found = function_of(member)(
                    **one, initial_state=state[None].double(), output_final_state=True, **options
                )
            o[:, token], states[token] = found[0][:, 0], (state := found[1][0])
    return o, states


def assert_pool(found, expected, before, most):
    """A slot that was not to be written has its bytes."""
    is_kept = [torch.equal(one, other.double()) for one, other in zip(expected, before, strict=True)]
    assert [torch.equal(one, other) for one, other in zip(found, before, strict=True)] == is_kept
    assert_within({"pool": found}, {"pool": expected}, most)


@pytest.mark.parametrize("where, member, sizes", cases(DECODERS, *itertools.product(MEMBERS, range(4)), share=0.3))
def test_a_step_reads_and_writes_only_its_own_slots(where, member, sizes):
    draw = random.Random(f"{member} {sizes}")
    inputs = sample(member, (1, 5, 2, *SIZES[sizes]), draw.choice([torch.bfloat16, torch.float16]), group=2)
    options = {"use_qk_l2norm_in_kernel": draw.random() < 0.5, "state_v_first": draw.random() < 0.5}
    if "g" in inputs and draw.random() < 0.5:
        bias = torch.linspace(-3, 0, inputs["g"][0, 0].numel())
        options |= {"use_gate_in_kernel": True, "A_log": torch.tensor([-1.0, 0.5]), "dt_bias": bias}
    if "beta" in inputs and draw.random() < 0.5:
        options |= {"use_beta_sigmoid_in_kernel": True, "allow_neg_eigval": True}
    pool = pool_for(inputs).to(draw.choice([torch.float32, torch.float32, torch.bfloat16]))
    pool = pool.mT.contiguous() if options["state_v_first"] else pool
    # The empty sequence is padding, and has another's slot.
    offsets, slots = [0, 1, 1, 4], [7, 7, 2]
    tables = {"cu_seqlens": torch.tensor(offsets), "ssm_state_indices": torch.tensor(slots, dtype=torch.int32)}
    found = call(where, function_of(member, "fused_recurrent"), **inputs, **options, **tables, initial_state=pool)
    o, states = by_hand(member, inputs, offsets, pool[slots], **options)
    expected = pool.double()
    expected[7], expected[2] = states[0], states[3]
    assert_within({"o": found["o"]}, {"o": o}, 3e-3)
    assert_pool(found["state"], expected, pool, 2e-6 if pool.dtype == torch.float32 else 3e-3)
    assert not found["o"][:, 4:].any()


@pytest.mark.parametrize("where, member", cases(DECODERS, *MEMBERS, share=0.3))
def test_a_step_has_the_same_bytes_alone_in_a_batch_and_among_several_tokens(where, member):
    inputs, function = sample(member, (3, 4, 2, 128, 64), states=3), function_of(member, "fused_recurrent")
    whole = call(where, function, **inputs, output_final_state=True)
    assert_within(whole, call("cpu", function, **inputs, output_final_state=True), 1e-3)
    state = inputs.pop("initial_state")[1:2]
    for token in range(4):
        one = {name: tensor[1:2, token : token + 1] for name, tensor in inputs.items()}
        o, state = call(where, function, **one, initial_state=state, output_final_state=True).values()
        assert torch.equal(o[0, 0], whole["o"][1, token])
    assert torch.equal(state[0], whole["state"][1])


@pytest.mark.parametrize("where, member, keys", cases(DECODERS, *itertools.product(MEMBERS, (64, 128, 256)), share=0.3))
def test_a_batch_of_single_tokens_has_the_bytes_that_it_has_when_packed(where, member, keys):
    draw, function = random.Random(f"{member} {keys}"), function_of(member, "fused_recurrent")
    inputs = sample(member, (4, 1, 6, keys, 64), draw.choice([torch.bfloat16, torch.float32]), group=3)
    options = {"use_qk_l2norm_in_kernel": draw.random() < 0.5, "state_v_first": draw.random() < 0.5}
    if "g" in inputs and draw.random() < 0.5:
        bias = torch.linspace(-3, 0, inputs["g"][0, 0].numel())
        options |= {"use_gate_in_kernel": True, "A_log": torch.linspace(-1, 1, 6), "dt_bias": bias}
    pool = pool_for(inputs).mT.contiguous() if options["state_v_first"] else pool_for(inputs)
    options |= {"initial_state": pool, "ssm_state_indices": torch.tensor([9, -1, 0, SLOTS])}
    found = call(where, function, **inputs, **options)
    packed = {name: one.transpose(0, 1) for name, one in inputs.items()} | {"cu_seqlens": torch.arange(5)}
    expected = call(where, function, **packed, **options)
    assert torch.equal(found["o"][:, 0], expected["o"][0]) and torch.equal(found["state"], expected["state"])
    assert [slot for slot in range(SLOTS) if not torch.equal(found["state"][slot], pool[slot])] == [0, 9]


@pytest.mark.parametrize("where, member", cases(DECODERS, *MEMBERS, share=0.3))
def test_a_step_puts_non_finite_values_where_the_recurrence_does(where, member):
    draw, inputs = random.Random(member), sample(member, (1, 3, 24, 40, 40), states=1)
    for head in range(24):
        name = draw.choice(list(inputs))
        index = [draw.randrange(size) for size in inputs[name].shape]
        index[1 if name == "initial_state" else 2] = head
        inputs[name][tuple(index)] = draw.choice([torch.nan, torch.inf, -torch.inf])
    for l2norm in False, True:
        options = {"output_final_state": True, "use_qk_l2norm_in_kernel": l2norm}
        found, expected = (
            call(one, function_of(member, "fused_recurrent"), **inputs, **options) for one in (where, "cpu")
        )
        assert all(torch.equal(found[name].isfinite(), expected[name].isfinite()) for name in found)
        assert not found["o"].isfinite().all()


@pytest.mark.parametrize("where, member", cases(DECODERS, *MEMBERS, share=0.3))
def test_drafts_start_from_the_last_accepted_token_and_leave_a_state_for_each(where, member):
    inputs, function = sample(member, (1, 7, 2, 64, 48), torch.float32), function_of(member, "fused_recurrent")
    pool, offsets = pool_for(inputs), [0, 3, 5, 6]
    slots, accepted = torch.tensor([[4, 0, 9], [1, 11, 3], [8, 6, 5]]), torch.tensor([2, 3, 1], dtype=torch.int32)
    arguments = inputs | {"initial_state": pool, "cu_seqlens": torch.tensor(offsets)}
    arguments |= {"ssm_state_indices": slots, "num_accepted_tokens": accepted}
    o, states = by_hand(member, inputs, offsets, pool[[0, 3, 8]])
    expected = pool.double()
    expected[[4, 0, 9, 1, 11, 8]] = states[:6]
    found = call(where, function, **arguments)
    assert_pool(found["state"], expected, pool, 2e-6)
    apart = call(where, function, **arguments, inplace_final_state=False, output_final_state=True)
    assert_within(apart, {"o": o, "state": states}, 2e-6)
    assert torch.equal(apart["o"], found["o"])


@pytest.mark.parametrize("where, prefix", cases(PREFILLS, "chunk", "fused_recurrent", share=0.6))
def test_a_wrong_index_reads_zeros_and_writes_nothing(where, prefix):
    """The pool is the middle of a larger tensor, which a wrong index would reach."""
    inputs, function = sample("kda", (6, 1, 1, 64, 64)), function_of("kda", prefix)
    whole, slots = pool_for(inputs).to(device_of(where)), torch.tensor([-1, 4, 1, 2**32 + 2, -(2**32) + 3, 2**31])
    before = whole.cpu().clone()
    arguments = {name: one.to(whole.device) for name, one in (inputs | {"ssm_state_indices": slots}).items()}
    with watching(where):
        o, _ = function(**arguments, initial_state=whole[4:8])
    starts = torch.zeros_like(before[:6])
    starts[2] = before[5]
    plain = call(where, function, **inputs, initial_state=starts, output_final_state=True)
    before[5] = plain["state"][2]
    assert torch.equal(o.cpu(), plain["o"]) and torch.equal(whole.cpu(), before)


@pytest.mark.parametrize("where", cases(DECODERS, share=1))
def test_a_wrong_count_of_accepted_tokens_starts_from_zeros_and_extra_tokens_have_no_slot(where):
    inputs = sample("delta_rule", (4, 3, 1, 8, 8), torch.float32)
    pool, slots = pool_for(inputs), torch.arange(8).view(4, 2)
    tables = {"ssm_state_indices": slots, "num_accepted_tokens": torch.tensor([0, 3, -1, 2**32 + 1])}
    found = call(where, ops.fused_recurrent_delta_rule, **inputs, **tables, initial_state=pool)
    assert torch.equal(found["o"], call(where, ops.fused_recurrent_delta_rule, **inputs, output_final_state=True)["o"])
    assert torch.equal(found["state"][8:], pool[8:]) and not (found["state"][:8] == pool[:8]).any()


@pytest.mark.parametrize("where, member", cases(PREFILLS, *MEMBERS, share=0.15))
def test_a_prefill_in_a_pool_gives_a_plain_calls_bytes(where, member):
    inputs, function = sample(member, (1, 150, 2, 64, 72)), function_of(member)
    # Mending reads the initial state again, after the first pass has found the final one.
    inputs["v"][0, 140, 0, 3] = torch.nan
    # As in vLLM, where a page holds other things too.
    pool = torch.cat([pool_for(inputs)] * 2, 1)[:, :2]
    arguments, slots = inputs | {"cu_seqlens": torch.tensor([0, 70, 70, 150])}, [9, 0, 0]
    plain = call(where, function, **arguments, initial_state=pool[slots], output_final_state=True)
    arguments |= {"initial_state": pool, "ssm_state_indices": torch.tensor(slots)}
    assert same_bytes(call(where, function, **arguments, inplace_final_state=False, output_final_state=True), plain)
    expected = pool.clone()
    expected[[9, 0]] = plain["state"][[0, 2]]
    assert same_bytes(call(where, function, **arguments), plain | {"state": expected})
    assert_within(
        {"o": plain["o"][:, :70]}, {"o": by_hand(member, inputs, [0, 70], pool[[9]])[0][:, :70]}, bound(member)
    )


@pytest.mark.parametrize("where, prefix", cases(DECODERS, "chunk", "fused_recurrent", share=1))
def test_states_with_no_pool_may_be_written_in_place_with_any_strides(where, prefix):
    inputs, function = sample("gdn2", (2, 3, 2, 16, 24), states=2), function_of("gdn2", prefix)
    expected = call(where, function, **inputs, output_final_state=True)
    inputs["initial_state"] = inputs["initial_state"].mT.contiguous().mT
    found = call(where, function, **inputs, inplace_final_state=True)
    assert all(torch.equal(found[name], expected[name]) for name in found)


@pytest.mark.parametrize("is_in_place", [True, False])
def test_a_compiled_step_writes_the_pool(is_in_place):
    torch.compiler.reset()
    inputs = sample("gated_delta_rule", (3, 1, 2, 4, 5), torch.float32)
    arguments = inputs | {"initial_state": pool_for(inputs), "ssm_state_indices": torch.tensor([5, 0, 2])}
    arguments |= {"inplace_final_state": is_in_place, "output_final_state": True}
    compiled = torch.compile(ops.fused_recurrent_gated_delta_rule, fullgraph=True, backend="aot_eager")
    found = call("cpu", compiled, **arguments)
    assert same_bytes(found, call("cpu", ops.fused_recurrent_gated_delta_rule, **arguments))
    assert not torch.equal(found["state"], arguments["initial_state"])


def test_autograd_learns_that_a_saved_state_was_overwritten():
    inputs = sample("gla", (1, 2, 1, 4, 4), torch.float32, states=1)
    weight = torch.ones((), requires_grad=True)
    loss = (weight * inputs["initial_state"]).sum()
    ops.chunk_gla(**inputs, inplace_final_state=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.gpu
def test_a_cuda_graph_replays_with_new_slots():
    inputs = sample("kda", (1, 3, 2, 128, 128), device=device_of("portable"))
    pool, slots = pool_for(inputs).cuda(), torch.tensor([0, 1, 2]).cuda()
    arguments = inputs | {"ssm_state_indices": slots, "cu_seqlens": torch.arange(4).cuda()}
    graph = torch.cuda.CUDAGraph()
    ops.fused_recurrent_kda(**arguments, initial_state=pool)
    with torch.cuda.graph(graph):
        o, _ = ops.fused_recurrent_kda(**arguments, initial_state=pool)
    slots.copy_(torch.tensor([8, -1, 3]))
    expected = ops.fused_recurrent_kda(**arguments, initial_state=pool.clone())
    graph.replay()
    assert torch.equal(o, expected[0]) and torch.equal(pool, expected[1])


GOOD = sample("linear_attn", (2, 3, 1, 4, 5), torch.float32)
GOOD |= {"initial_state": pool_for(GOOD), "ssm_state_indices": torch.tensor([[0, 1], [2, 3]])}
WRONG = {
    "ssm_state_indices needs initial_state": {"initial_state": None},
    "ssm_state_indices must be int32 or int64, and is float32": {"ssm_state_indices": torch.zeros(2)},
    "[N] or [N, tokens] with N = 2, and has [3]": {"ssm_state_indices": torch.arange(3)},
    "num_accepted_tokens must have shape [N] = [2], and has [1]": {"num_accepted_tokens": torch.tensor([1])},
    "num_accepted_tokens needs ssm_state_indices of shape [N, tokens]": {
        "num_accepted_tokens": torch.tensor([1, 1]),
        "ssm_state_indices": torch.arange(2),
    },
    "[slots, HV, K, V] = [12, 1, 4, 5], and has [12, 1, 5, 4]": {"initial_state": GOOD["initial_state"].mT},
    "must have no stride of 0": {"initial_state": GOOD["initial_state"][:1].expand(4, -1, -1, -1)},
    "ssm_state_indices has no backward": {"q": GOOD["q"].clone().requires_grad_()},
    "ssm_state_indices does not go with normalize": {"normalize": True},
}


@pytest.mark.parametrize("message", WRONG)
def test_a_wrong_argument_is_named(message):
    with pytest.raises(UsageError, match=re.escape(message)):
        ops.fused_recurrent_linear_attn(**GOOD | WRONG[message])


def test_a_prefill_has_no_slot_for_each_token():
    with pytest.raises(UsageError, match="a slot for each token needs a fused_recurrent function"):
        ops.chunk_linear_attn(**GOOD, normalize=False)
