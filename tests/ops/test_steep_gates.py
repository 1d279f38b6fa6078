"""Under steep gates the gradients of g, b and the initial state lie below float16's range, and keep their digits."""

import itertools

import pytest
import torch
from running import GATED, ON_GPU, SIMULATED, assert_within, cases, check, run

from warpvet.ops._samples import bound, function_of, sample, truth

BACKENDS = [*SIMULATED, *ON_GPU]
BY_CHANNEL = "gdn2", "kda", "gla"
# The backward as one kernel, as two, and with K in parts.
PATHS = {"fused": (128, 128, 1), "apart": (64, 192, None), "parts": (136, 64, None)}


def steep(member, shape, gate, states=1):
    """b is in fp32, which can hold its gradient."""
    inputs = sample(member, shape, torch.float16, states=states)
    inputs["g"] = inputs["g"] * 8 + gate
    return inputs | ({"b": inputs["b"].float()} if "b" in inputs else {})


@pytest.mark.parametrize(
    "backend, member, gate, path", cases(BACKENDS, *itertools.product(GATED, (-7, -12, -20, -60), PATHS), share=0.1)
)
def test_float16_is_near_fp64_under_steep_gates(backend, member, gate, path):
    keys, values, multiprocessors = PATHS[path]
    heads = 40 if backend in ON_GPU and multiprocessors else 1
    inputs = steep(member, (1, 140, heads, keys, values), gate, states=2)
    options = {"cu_seqlens": torch.tensor([0, 37, 140]), "multiprocessors": multiprocessors}
    check(backend, function_of(member), inputs, bound(member), **options)


@pytest.mark.parametrize("backend, member", cases(BACKENDS, *BY_CHANNEL, share=0.3))
def test_a_steep_channel_keeps_its_digits_beside_a_mild_one(backend, member):
    rates = torch.tensor([0, 12, 20, 40]).repeat(16)
    function, inputs = function_of(member), steep(member, (1, 100, 1, 64, 64), -rates)
    found, expected = run(backend, function, inputs), truth(function, inputs)
    for rate in rates.unique():
        own = {"dg": (..., rates == rate), "db": (..., rates == rate), "dinitial_state": (0, 0, rates == rate)}
        sides = ({name: side[name][at] for name, at in own.items() if name in side} for side in (found, expected))
        assert_within(*sides, bound(member))


@pytest.mark.parametrize("backend, member", cases(BACKENDS, *GATED, share=0.2))
def test_one_steep_gate_at_the_start_leaves_the_initial_state_its_gradient(backend, member):
    """The later gates are mild, so every token and the final state reach it."""
    inputs = sample(member, (2, 70, 1, 72, 40), torch.float16, states=2)
    inputs["g"][0, 0] = -25
    inputs["initial_state"] = inputs["initial_state"].mT.contiguous()
    function, options = function_of(member), {"state_v_first": True, "use_qk_l2norm_in_kernel": True}
    sides = run(backend, function, inputs, **options), truth(function, inputs, **options)
    assert_within(*(dict(enumerate(side["dinitial_state"])) for side in sides), bound(member))


@pytest.mark.parametrize("backend, member, gate", cases(BACKENDS, *itertools.product(GATED, (-12, -20)), share=0.2))
def test_a_gradient_that_is_tiny_beside_a_mild_gate_is_within_a_few_of_float16s_smallest_steps(backend, member, gate):
    """The first gate is mild, and no loss passes through it without meeting a steep one."""
    function, inputs = function_of(member), steep(member, (1, 16, 1, 32, 32), gate)
    inputs["g"][:, 0] = -0.05
    d_o = torch.randn(inputs["v"].shape, generator=torch.Generator().manual_seed(0)).half()
    d_o[:, 0] = 0
    found, expected = run(backend, function, inputs, d_o), truth(function, inputs, d_o)
    for name in ("dg", "dinitial_state"):
        assert (found[name].cpu() - expected[name]).abs().max() < 4 * 2**-24


@pytest.mark.parametrize("backend, member", cases(BACKENDS, *GATED, share=0.2))
def test_a_nan_reaches_the_initial_state_through_any_decay(backend, member):
    function, inputs = function_of(member), steep(member, (1, 70, 1, 64, 64), -20)
    d_o = torch.ones_like(inputs["v"])
    d_o[0, 69, 0, 3] = torch.nan
    found, expected = run(backend, function, inputs, d_o, mends=True), truth(function, inputs, d_o)
    assert not expected["dinitial_state"][..., 3].isfinite().any()
    assert [name for name in found if not torch.equal(found[name].isfinite(), expected[name].isfinite())] == []
    assert_within(
        *({name: one.nan_to_num(0) for name, one in side.items()} for side in (found, expected)), bound(member)
    )
