"""Each member against its own definition, and each back end against fp64."""

import itertools
import random

import definitions
import pytest
import torch
from running import EVERYWHERE, MEMBERS, ON_GPU, SIMULATED, assert_within, cases, check, run, same_bytes

from warpvet.ops._samples import bound, function_of, results, sample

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


FP32_SIZES = (1, 1), (7, 37), (64, 32), (100, 5), (256, 33), (40, 256), (129, 64)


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
    for keys, values, fewer in ((128, 128, 1), (64, 128, None)):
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
