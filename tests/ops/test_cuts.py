"""Long sequences of few heads, which are cut into segments and joined again by their transitions."""

import itertools
import random
from unittest import mock

import pytest
import torch
from running import MEMBERS, ON_GPU, SIMULATED, cases, check, run, same_bytes, watching

from warpvet.ops import _call
from warpvet.ops._samples import bound, function_of, results, sample

CHUNKED = [*SIMULATED, *ON_GPU[1:]]
SIZES = [*itertools.product((64, 128), repeat=2), (96, 192), (256, 80)]
# Four segments, the last of them short and ragged.
LONG = 1700


def remembering(member, shape, dtype=torch.bfloat16, **options):
    """It forgets so slowly that the first segment's state is a large part of the last one's."""
    inputs = sample(member, shape, dtype, **options)
    for name in inputs.keys() & {"g", "b", "beta"}:
        inputs[name] = inputs[name] / (128 if name == "g" else 16)
    return inputs


@pytest.mark.parametrize("backend", cases(SIMULATED, share=1))
def test_only_a_long_sequence_on_an_idle_gpu_is_cut(backend):
    def launched(tokens, multiprocessors):
        with watching(backend, multiprocessors=multiprocessors) as watcher:
            results(function_of("linear_attn"), sample("linear_attn", (1, tokens, 1, 64, 64)), disable_recompute=True)
        return {name for name in watcher.kernels if "states" in name or "link" in name}

    # sm_80's scans find their own summaries.
    summaries = set() if backend == "sim:sm_80" else {"forward_states", "reverse_states"}
    assert launched(LONG, None) == {"forward_link", "reverse_link"} | summaries
    assert launched(LONG, 1) == launched(700, None) == set()


@pytest.mark.parametrize(
    "backend, member, keys, values", cases(CHUNKED, *[(one, *sizes) for one in MEMBERS for sizes in SIZES], share=0.15)
)
def test_states_cross_the_cuts(backend, member, keys, values):
    dtype = torch.bfloat16 if keys == values else torch.float16
    inputs = remembering(member, (1, LONG, 1, keys, values), dtype, states=1)
    if keys > values:
        inputs["initial_state"] = inputs["initial_state"].mT.contiguous()
    options = {"state_v_first": keys > values}
    check(backend, function_of(member), inputs, bound(member), **options)


@pytest.mark.parametrize("backend, member", cases(CHUNKED, "delta_rule", "gdn2", share=0.2))
def test_kept_transitions_give_the_bytes_of_those_found_again(backend, member):
    """The first sequence is cut in both passes, and the second in a fused backward alone."""
    inputs = remembering(member, (1, LONG + 1100, 1, 64, 64), states=2)
    options = {"cu_seqlens": torch.tensor([0, LONG, LONG + 1100])}
    kept = check(backend, function_of(member), inputs, bound(member), disable_recompute=True, **options)
    assert same_bytes(kept, run(backend, function_of(member), inputs, **options))


@pytest.mark.parametrize("backend, member", cases(CHUNKED, "gated_delta_rule", "gla", share=0.25))
def test_each_sequence_of_a_batch_is_cut(backend, member):
    inputs = remembering(member, (2, 1601, 2, 64, 64), group=2)
    check(backend, function_of(member), inputs, bound(member), use_qk_l2norm_in_kernel=True)


@pytest.mark.parametrize("backend, seed", cases(CHUNKED, *range(7), share=0.2))
def test_packed_sequences_are_cut_wherever_they_start(backend, seed):
    draw, member = random.Random(seed), MEMBERS[seed]
    lengths = [
        0,
        512,
        draw.randint(1, 63),
        draw.randint(800, 1100),
        draw.choice([1537, 2048, draw.randint(1600, 2000)]),
    ]
    draw.shuffle(lengths)
    offsets = torch.tensor(list(itertools.accumulate(lengths, initial=0)))
    inputs = remembering(member, (1, int(offsets[-1]) + 40, 1, 64, 64), states=len(lengths), seed=seed)
    check(backend, function_of(member), inputs, bound(member), cu_seqlens=offsets)


@pytest.mark.parametrize("backend, member", cases(CHUNKED, "gdn2", "delta_rule", "simple_gla", share=0.2))
def test_any_schedule_gives_the_same_bytes(backend, member):
    inputs = remembering(member, (1, LONG, 1, 64, 128), states=1)
    first, *others = (run(backend, function_of(member), inputs, seed=seed) for seed in range(3))
    assert all(same_bytes(first, other) for other in others)


@pytest.mark.parametrize("backend, member", cases(CHUNKED, "kda", "simple_gla", share=0.25))
def test_a_nan_in_one_segment_spoils_what_it_would_token_by_token(backend, member):
    inputs = remembering(member, (1, LONG, 1, 64, 64))
    inputs["v"][0, 600, 0, 3] = torch.nan
    found = run(backend, function_of(member), inputs, mends=True)
    expected = run("cpu", function_of(member), inputs)
    assert [name for name in found if not torch.equal(found[name].isfinite(), expected[name].isfinite())] == []
    assert found["o"][0, :600].isfinite().all() and not found["o"][0, 600:, 0, 3].isfinite().any()


@pytest.mark.parametrize("backend", cases(CHUNKED, share=0.5))
def test_a_wrong_table_cuts_nothing_outside_the_tensors(backend):
    function, inputs = function_of("delta_rule"), remembering("delta_rule", (1, LONG, 1, 64, 64))
    with mock.patch.object(_call, "check_offsets"):
        found = run(backend, function, inputs, cu_seqlens=torch.tensor([-600, 90000, 30]))
    assert same_bytes(found, run(backend, function, inputs, cu_seqlens=torch.tensor([0, LONG, LONG])))
