"""With `batch_invariant`, a sequence has the same bytes alone and in any batch."""

import itertools
import random

import pytest
import torch
from running import MEMBERS, ON_GPU, SIMULATED, assert_within, cases, run, same_bytes, watching

from warpvet.ops._samples import bound, function_of, sample, truth

# Such a sequence is cut in three places.
LONG = 6200


def results_for(backend, function, sequences, own, *, is_packed=True, **options):
    """Of the sequence numbered `own`, in a batch. Each brings its own incoming gradients."""
    joined = {
        name: torch.cat([one[name] for one in sequences], int(is_packed and name != "initial_state"))
        for name in sequences[0]
    }
    offsets = list(itertools.accumulate((one["v"].shape[1] for one in sequences), initial=0))
    options |= {"cu_seqlens": torch.tensor(offsets)} if is_packed else {}

    def with_own_gradient(**given):
        o, state = function(**given)
        return o, Reflected.apply(state)

    found = run(backend, with_own_gradient, joined, joined["v"].flip(3), by_token=None, **options)
    tokens = (0, slice(*offsets[own : own + 2])) if is_packed else own
    return {name: one[own if "state" in name else tokens].contiguous() for name, one in found.items()}


class Reflected(torch.autograd.Function):
    """The state's own values come back as its gradient, and not a draw that depends on the batch."""

    @staticmethod
    def forward(ctx, state):
        ctx.save_for_backward(state)
        return state.clone()

    @staticmethod
    def backward(ctx, _):
        return ctx.saved_tensors[0]


@pytest.mark.parametrize(
    "backend, member, seed", cases(["cpu", *SIMULATED, *ON_GPU], *itertools.product(MEMBERS, range(3)), share=0.05)
)
def test_a_sequence_has_the_same_bytes_alone_and_in_any_batch(backend, member, seed):
    draw, is_gpu = random.Random(f"{member} {seed}"), backend in ON_GPU
    sizes = draw.choice([(64, 64), (128, 128), (40, 136)] + [(256, 64)] * is_gpu)
    heads = draw.choice([2, 16]) if is_gpu else 1
    lengths = [1, 64, draw.randint(2, 200), draw.randint(2, 200), 900] + [2500, LONG] * is_gpu
    function = function_of(member, "fused_recurrent" if seed == 2 and draw.random() < 0.5 else "chunk")
    options = {"batch_invariant": True, "use_qk_l2norm_in_kernel": draw.random() < 0.5}
    options |= {"disable_recompute": draw.random() < 0.5}

    def drawn(tokens):
        return sample(member, (1, tokens, heads, *sizes), states=1, seed=draw.randrange(1000))

    own = drawn(lengths[-1] if seed == 0 else draw.choice(lengths))
    alone = results_for(backend, function, [own], 0, is_packed=False, **options)
    for is_packed in True, False:
        count = draw.randint(1, 9 if is_gpu else 2)
        others = [drawn(draw.choice([0, *lengths[:-1]]) if is_packed else own["v"].shape[1]) for _ in range(count)]
        at = draw.randint(0, count)
        batch = [*others[:at], own, *others[at:]]
        options["multiprocessors"] = draw.choice([1, 4, None])
        assert same_bytes(results_for(backend, function, batch, at, is_packed=is_packed, **options), alone)


@pytest.mark.parametrize("backend, member", cases([*SIMULATED, *ON_GPU[1:]], "gated_delta_rule", "kda"))
def test_a_long_sequence_is_cut_alike_on_an_idle_gpu_and_a_full_one(backend, member):
    own, other = (sample(member, (1, tokens, 1, 64, 64), states=1) for tokens in (LONG, 100))
    own |= {"g": own["g"] / 128, "beta": own["beta"] / 64}
    function, options = function_of(member), {"batch_invariant": True, "disable_recompute": member == "kda"}
    alone = results_for(backend, function, [own], 0, **options)
    assert same_bytes(results_for(backend, function, [other, own], 1, multiprocessors=1, **options), alone)
    assert_within(run(backend, function, own, **options), truth(function, own), bound(member))


@pytest.mark.parametrize("backend", cases(SIMULATED[:1], share=1))
def test_without_it_the_bytes_do_depend_on_how_full_the_gpu_is(backend):
    inputs = sample("delta_rule", (1, 1700, 1, 64, 64))

    def o(multiprocessors, **options):
        with watching(backend, multiprocessors=multiprocessors):
            return function_of("delta_rule")(**inputs, **options)[0]

    assert not torch.equal(o(1), o(None)) and torch.equal(o(1, batch_invariant=True), o(None, batch_invariant=True))
