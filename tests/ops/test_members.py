"""Each member against its own definition, and each back end against fp64."""

import itertools
import random

import definitions
import pytest
import torch
from running import (
    EVERYWHERE,
    MEMBERS,
    ON_GPU,
    SIMULATED,
    assert_within,
    cases,
    check,
    run,
    same_bytes,
    watching,
)

from warpvet.ops._samples import bound, function_of, results, sample, truth

HALVES = torch.bfloat16, torch.float16
HEAD_SIZES = list(itertools.product((64, 128), repeat=2))


@pytest.mark.parametrize("prefix", ["chunk", "fused_recurrent"])
@pytest.mark.parametrize("member", MEMBERS)
def test_the_oracle_is_the_members_own_definition(member, prefix):
    draw = random.Random(member + prefix)
    for seed in range(4):
        shape = tuple(draw.randint(1, most) for most in (3, 20, 3, 12, 12))
        inputs = sample(member, shape, torch.float64, states=shape[0] * (seed % 2), seed=seed)
        scale = draw.choice([None, 0.3])
        expected = results(definitions.function_of(member), inputs, scale=scale)
        assert_within(results(function_of(member, prefix), inputs, scale=scale), expected, 1e-12)


@pytest.mark.parametrize("backend, member", cases(EVERYWHERE, *MEMBERS, share=0.15))
def test_1024_tokens_are_near_fp64(backend, member):
    heads = 16 if backend in ON_GPU else 1
    check(backend, function_of(member), sample(member, (1, 1024, heads, 128, 128)), bound(member))


SIZED = [(member, dtype, *sizes) for member in MEMBERS for dtype in HALVES for sizes in HEAD_SIZES]


@pytest.mark.parametrize("backend, member, dtype, keys, values", cases(EVERYWHERE, *SIZED, share=0.12))
def test_ragged_sequences_of_each_size_are_near_fp64(backend, member, dtype, keys, values):
    inputs = sample(member, (1, 235, 1, keys, values), dtype, states=2)
    # One dtype has a block for each slab of V, and the other has it take both.
    fewer = 1 if (dtype == torch.bfloat16) == (keys == 128) else None
    offsets = torch.tensor([0, 37, 235])
    check(backend, function_of(member), inputs, bound(member), cu_seqlens=offsets, multiprocessors=fewer)


OTHER_SIZES = (16, 8), (48, 80), (96, 192), (128, 256), (144, 32), (256, 256), (256, 512), (64, 1040)
SIZED_OTHERWISE = [(member, *sizes) for member in MEMBERS for sizes in OTHER_SIZES]


@pytest.mark.parametrize("backend, member, keys, values", cases(EVERYWHERE, *SIZED_OTHERWISE, share=0.1))
def test_other_head_sizes_are_near_fp64(backend, member, keys, values):
    draw = random.Random(f"{member} {keys} {values}")
    heads = 16 if backend in ON_GPU or keys * values < 4096 else 2
    inputs = sample(member, (1, 170, heads, keys, values), draw.choice(HALVES), states=2, group=draw.choice([1, 2]))
    options = {"cu_seqlens": torch.tensor([0, 37, 170]), "use_qk_l2norm_in_kernel": draw.random() < 0.5}
    options |= {"multiprocessors": draw.choice([2, None])}
    check(backend, function_of(member), inputs, bound(member), **options)


@pytest.mark.parametrize(
    "backend, member, dtype",
    cases(EVERYWHERE, *itertools.product(("gated_delta_rule", "delta_rule"), HALVES), share=0.5),
)
def test_a_beta_of_any_size_has_its_gradient_where_v_is_wide(backend, member, dtype):
    """There dY may reach the gradients only as beta dY."""
    function, inputs = function_of(member), sample(member, (2, 200, 2, 96, 192), dtype)
    sizes = torch.tensor([0, 1e-30, 2**-17, 2**-16, -1e-3, 0.5, 1, 1.5]).repeat(25)
    inputs["beta"] = sizes.view(1, -1, 1).repeat(2, 1, 2)
    found, expected = check(backend, function, inputs, bound(member)), truth(function, inputs)
    by_size = ({at: side["dbeta"][:, at::8] for at in range(8)} for side in (found, expected))
    assert_within(*by_size, bound(member))


CHANNEL_GATES = [(member, *sizes) for member in ("gdn2", "kda", "gla") for sizes in HEAD_SIZES]


@pytest.mark.parametrize("backend, member, keys, values", cases([*SIMULATED, *ON_GPU[1:]], *CHANNEL_GATES, share=0.1))
def test_mild_and_steep_gates_side_by_side_on_a_full_gpu(backend, member, keys, values):
    """Each block of sixteen tokens and sixteen channels has a rate of its own, up to the edge of mild and past it."""
    heads = 40 if backend in ON_GPU else 1
    inputs = sample(member, (1, 256, heads, keys, values), states=2)
    rates = torch.tensor([0, 0.05, 0.05, 0.5, 4.9, 5.2, 30])
    drawn = torch.randint(len(rates), (1, 16, heads, keys // 16), generator=torch.Generator().manual_seed(values))
    inputs["g"] = -rates[drawn].repeat_interleave(16, 1).repeat_interleave(16, 3)
    options = {"cu_seqlens": torch.tensor([0, 192, 250]), "multiprocessors": 1}
    check(backend, function_of(member), inputs, bound(member), **options)


@pytest.mark.parametrize("backend, rate", cases([*SIMULATED, *ON_GPU[1:]], 0.3, 6, share=0.5))
def test_the_final_states_share_of_dg_has_no_rounded_key(backend, rate):
    """In one chunk of GLA, with no gradient for o, nothing else is rounded to 16 bits on the way to dg."""
    function, inputs = function_of("gla"), sample("gla", (1, 64, 1, 64, 64))
    inputs["g"] = inputs["g"] - rate
    d_o = torch.zeros_like(inputs["v"])
    found, expected = run(backend, function, inputs, d_o), truth(function, inputs, d_o)
    assert_within({"dg": found["dg"]}, {"dg": expected["dg"]}, 1e-4)


@pytest.mark.parametrize("backend", cases([*SIMULATED, *ON_GPU[1:]], share=0.5))
def test_a_tokens_pair_with_itself_has_no_rounded_operand(backend):
    """Under these gates that pair is nearly all of o. Rounding A and o costs 2.3e-3, and q and k too would make 3.3."""
    function, inputs = function_of("gla"), sample("gla", (1, 256, 2, 64, 64))
    inputs["g"] = inputs["g"] - 3
    found, expected = run(backend, function, inputs), truth(function, inputs)
    assert_within({"o": found["o"]}, {"o": expected["o"]}, 2.7e-3)


@pytest.mark.parametrize("backend, member", cases([*SIMULATED, *ON_GPU], *MEMBERS, share=0.2))
def test_states_that_are_kept_give_the_bytes_of_those_found_again(backend, member):
    for keys, values in (128, 128), (72, 136):
        inputs = sample(member, (1, 200, 1, keys, values), states=2)
        options = {"cu_seqlens": torch.tensor([0, 65, 195])}
        found = (run(backend, function_of(member), inputs, disable_recompute=keeps, **options) for keeps in (0, 1))
        assert same_bytes(*found)


@pytest.mark.parametrize("backend, member", cases(SIMULATED, *MEMBERS, share=0.2))
def test_a_forward_holds_its_states_only_if_asked_to(backend, member):
    inputs = {name: one.requires_grad_() for name, one in sample(member, (1, 256, 1, 128, 128)).items()}

    def held(**options):
        with watching(backend):
            return function_of(member)(**inputs, **options)[0].grad_fn.saved_tensors[0].nbytes

    assert held() < 2048 and held(disable_recompute=True) > 4 * 128 * 128 * 2


@pytest.mark.parametrize("backend, member", cases(EVERYWHERE, *MEMBERS, share=0.3))
def test_batches_of_several_heads_are_near_fp64(backend, member):
    inputs = sample(member, (2, 100, 2, 64, 128), states=2)
    check(backend, function_of(member), inputs, bound(member), multiprocessors=3)


@pytest.mark.parametrize(
    "backend, member, seed",
    cases([*SIMULATED, *ON_GPU], *itertools.product(("gated_delta_rule", "simple_gla"), range(4))),
)
def test_a_scalar_gates_gradient_is_near_fp64_on_any_draw_of_16_heads(backend, member, seed):
    """It is smooth along a sequence, so one head has few independent values, and its norm can be small by chance."""
    check(backend, function_of(member), sample(member, (1, 200, 16, 64, 64), seed=seed), bound(member))


FP32_SIZES = (1, 1), (7, 37), (64, 32), (100, 5), (256, 33), (40, 256), (129, 64), (9, 300)


@pytest.mark.parametrize(
    "backend, member, keys, values",
    cases(["cpu", SIMULATED[0], "portable"], *[(one, *sizes) for one in MEMBERS for sizes in FP32_SIZES], share=0.15),
)
def test_fp32_is_true_fp32_at_any_head_size(backend, member, keys, values):
    inputs = sample(member, (2, 43, 1, keys, values), torch.float32, states=2)
    check(backend, function_of(member), inputs, 2e-6, by_token=True, multiprocessors=1)


@pytest.mark.parametrize("backend, member", cases(["cpu", SIMULATED[1], "portable"], *MEMBERS, share=0.3))
def test_decoding_a_token_at_a_time_gives_the_bytes_of_one_call(backend, member):
    function = function_of(member, "fused_recurrent")

    def decode(initial_state, output_final_state, **inputs):
        outputs, state = [], initial_state
        for token in range(4):
            one = {name: tensor[:, token : token + 1] for name, tensor in inputs.items()}
            o, state = function(**one, initial_state=state, output_final_state=True)
            outputs.append(o)
        return torch.cat(outputs, 1), state

    inputs = sample(member, (2, 4, 1, 64, 64), states=2)
    whole = check(backend, function, inputs, bound(member), by_token=True)
    assert same_bytes(run(backend, decode, inputs, by_token=True), whole)


@pytest.mark.parametrize("backend, member", cases(SIMULATED, *MEMBERS, share=0.15))
def test_five_schedules_give_the_same_bytes_and_no_finding(backend, member):
    for keys, values, fewer in ((128, 128, 1), (64, 128, None), (96, 192, 1), (256, 192, 2)):
        inputs = sample(member, (1, 330, 1, keys, values), states=1)
        first, *others = (
            run(backend, function_of(member), inputs, seed=seed, multiprocessors=fewer) for seed in range(5)
        )
        assert all(same_bytes(first, other) for other in others)


def test_the_cpu_path_gives_the_same_bytes_on_any_number_of_threads():
    inputs, found = sample("gdn2", (2, 90, 4, 64, 64), torch.float32, group=2), []
    before = torch.get_num_threads()
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            found.append(run("cpu", function_of("gdn2"), inputs))
    finally:
        torch.set_num_threads(before)
    assert same_bytes(*found)
