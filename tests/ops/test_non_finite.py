"""Seeded draws of NaN and infinity among the inputs, against the token recurrence on the CPU."""

import itertools
import random

import pytest
import torch
from running import MEMBERS, ON_GPU, SIMULATED, assert_within, cases, run

from warpvet.ops._samples import function_of, sample, truth

CHUNKED = [*SIMULATED, *ON_GPU[1:]]
BOUND = 2e-2
OFFSETS = 0, 1, 1, 70, 150


class Planted(torch.autograd.Function):
    """Adds to the gradient that comes back."""

    @staticmethod
    def forward(ctx, tensor, added):
        ctx.added = added
        return tensor.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient + ctx.added.to(gradient), None


def plant(draw, tensors, values):
    """Up to three in each head, at the ends of sequences and chunks more often than elsewhere."""
    for head in range(tensors["v"].shape[2]):
        for name in draw.choices(list(tensors), k=draw.randint(0, 3)):
            index = [draw.randrange(size) for size in tensors[name].shape]
            if "state" in name:
                index[1] = head
            else:
                index[1:3] = draw.choice([0, 1, 64, 65, 69, 70, 149, index[1], index[1], index[1]]), head
            tensors[name][tuple(index)] = draw.choice(values)


def assert_alike(found, expected):
    assert [name for name in found if not torch.equal(found[name].isfinite(), expected[name].isfinite())] == []
    assert not all(one.isfinite().all() for one in expected.values())
    assert_within(*({name: one.nan_to_num(0, 0, 0) for name, one in side.items()} for side in (found, expected)), BOUND)


@pytest.mark.parametrize("backend, member, seed", cases(CHUNKED, *itertools.product(MEMBERS, range(10)), share=0.08))
def test_several_at_once_need_no_token_kernel(backend, member, seed):
    draw = random.Random(f"{member} {seed}")
    keys, values = [(64, 64), (40, 72), (128, 128), (136, 264)][seed % 4] if seed < 8 else (96, 192)
    heads = 48 if backend in ON_GPU else 6 if keys < 128 else 3
    inputs = sample(member, (1, 150, heads, keys, values), draw.choice([torch.bfloat16, torch.float16]), states=4)
    options = {"use_qk_l2norm_in_kernel": seed % 3 == 2, "state_v_first": seed == 5, "disable_recompute": 3 < seed < 9}
    if options["state_v_first"]:
        inputs["initial_state"] = inputs["initial_state"].mT.contiguous()
    incoming = {"d_o": inputs["v"].flip(1), "d_state": torch.zeros_like(inputs["initial_state"])}
    inputs["v"][0, 100, 0, 3] = torch.nan
    plant(draw, inputs | incoming, [torch.nan] if seed % 3 == 2 else [torch.nan, torch.inf, -torch.inf])

    def function(**given):
        o, state = function_of(member)(**given, **options, cu_seqlens=torch.tensor(OFFSETS, device=given["q"].device))
        return o, Planted.apply(state, incoming["d_state"])

    found = run(
        backend,
        function,
        inputs,
        incoming["d_o"],
        multiprocessors=[None, 4][seed % 2],
        mends=True,
    )
    assert_alike(found, truth(function, inputs, incoming["d_o"]))


@pytest.mark.parametrize("backend, member, name", cases(CHUNKED, *itertools.product(("gla", "kda"), "qk"), share=0.25))
def test_l2norm_leaves_an_infinity_in_its_own_channel(backend, member, name):
    inputs = sample(member, (1, 100, 1, 64, 64), states=1)
    inputs[name][0, 70, 0, 5] = torch.inf
    found = run(
        backend, function_of(member), inputs, mends=True, by_token=member == "gla", use_qk_l2norm_in_kernel=True
    )
    assert_alike(found, truth(function_of(member), inputs, use_qk_l2norm_in_kernel=True))


@pytest.mark.parametrize("backend, seed", cases(CHUNKED, *range(10), share=0.12))
def test_normalised_linear_attention(backend, seed):
    heads = 48 if backend in ON_GPU else 6
    sizes, dtype = (
        [(64, 64), (40, 72)][seed % 2] if seed < 8 else (40, 264),
        [torch.bfloat16, torch.float16][seed in (6, 7, 9)],
    )
    inputs = sample("linear_attn", (1, 150, heads, *sizes), dtype, states=4)
    inputs |= {"q": inputs["q"].abs(), "k": inputs["k"].abs()}
    d_o = inputs["v"].flip(1)
    inputs["v"][0, 100, 0, 3] = torch.nan
    plant(random.Random(seed), inputs | {"d_o": d_o}, [torch.nan, torch.inf, -torch.inf])
    # Whether an infinite q makes its denominator infinite or NaN depends on the order of the sum.
    inputs["q"][inputs["q"].isinf()] = torch.nan
    function, options = function_of("linear_attn"), {"normalize": True, "cu_seqlens": torch.tensor(OFFSETS)}
    assert_alike(run(backend, function, inputs, d_o, **options), truth(function, inputs, d_o, **options))
