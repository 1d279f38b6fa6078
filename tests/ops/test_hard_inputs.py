"""Each kind comes from a public bug report against a peer. The simulator takes shortened ones."""

import itertools
import json
import math
import mmap
import random
from pathlib import Path
from unittest import mock

import definitions
import hard_inputs
import pytest
import torch
from running import (
    EVERYWHERE,
    GATED,
    MEMBERS,
    ON_GPU,
    SIMULATED,
    assert_within,
    cases,
    check,
    device_of,
    run,
    same_bytes,
)

from warpvet.ops import _call
from warpvet.ops._samples import GATES, bound, function_of, results, sample, truth

BOUND = 2e-2
PEER = json.loads(Path(__file__).with_name("peer_errors.json").read_text())
SHARE = 0.08


@pytest.mark.parametrize(
    "backend, kind, member, tokens",
    cases(EVERYWHERE, *hard_inputs.ROWS, share=SHARE) + cases([*SIMULATED, *ON_GPU], *hard_inputs.LONG_ROWS),
)
def test_hard_keys_and_decays(backend, kind, member, tokens):
    inputs = hard_inputs.hard(kind, member, tokens)
    expected = truth(function_of(member), inputs)
    peer = PEER.get(f"{kind}, {tokens} tokens", {"errors": {}})["errors"].get(member, {})
    bounds = {name: twice if BOUND < (twice := 2 * peer.get(name, 0)) < math.inf else BOUND for name in expected}
    assert_within(run(backend, function_of(member), inputs), expected, bounds)


@pytest.mark.parametrize("backend, member", cases([*SIMULATED, *ON_GPU], "gdn2", "kda", share=0.5))
def test_under_a_gate_that_barely_forgets_no_error_is_over_both_the_bound_and_flas(backend, member):
    """Some twenty roundings of operands reach db there, and none has much of its error. docs/benchmarks.md has them."""
    peer = PEER["slow, 1024 tokens"]["errors"][member]
    bounds = {name: max(bound(member), error) for name, error in peer.items()}
    check(backend, function_of(member), hard_inputs.hard("slow", member, 1024), bounds)


@pytest.mark.parametrize(
    "backend, member, tokens", cases(EVERYWHERE, *itertools.product(MEMBERS, (1, 63, 65)), share=SHARE)
)
def test_lengths_beside_a_chunk(backend, member, tokens):
    check(backend, function_of(member), sample(member, (2, tokens, 2, 64, 64), states=2), BOUND)


TABLES = {"0,0,5": 5, "0,0": 0, "0,60": 64, "0": 3}


@pytest.mark.parametrize("backend, member, table", cases(EVERYWHERE, *itertools.product(MEMBERS, TABLES), share=SHARE))
def test_empty_sequences_and_unused_rows(backend, member, table):
    offsets = torch.tensor([int(part) for part in table.split(",")])
    inputs = sample(member, (1, TABLES[table], 2, 64, 64), states=len(offsets) - 1)
    for name in inputs.keys() - {"initial_state"}:
        inputs[name][:, offsets[-1] :] = torch.nan
    # With no tokens at all, the token kernel passes the state on.
    found = check(backend, function_of(member), inputs, BOUND, cu_seqlens=offsets, by_token=TABLES[table] == 0)
    assert not any(found[name][:, offsets[-1] :].any() for name in found if "state" not in name)


@pytest.mark.parametrize("backend, member", cases(EVERYWHERE, *MEMBERS, share=SHARE))
def test_many_sequences_of_long_tailed_lengths(backend, member):
    sequences, heads = (2048, 32) if backend in ON_GPU else (24, 2)
    draw = random.Random(3)
    lengths = [min(int(draw.paretovariate(0.7)), 300) for _ in range(sequences)]
    offsets = torch.tensor([0, *itertools.accumulate(lengths)])
    inputs = sample(member, (1, sum(lengths), heads, 64, 64), states=sequences)
    check(backend, function_of(member), inputs, BOUND, cu_seqlens=offsets, multiprocessors=5)


@pytest.mark.parametrize("backend, member", cases(EVERYWHERE, *MEMBERS, share=SHARE))
def test_inputs_that_reach_past_two_billion_elements(backend, member):
    """They are far apart in one buffer, of which the host gives memory only to the pages in use."""
    inputs, stride = sample(member, (1, 70, 1, 64, 64)), 2**25 + 1024
    if device_of(backend) == "cuda":
        buffer = torch.empty(70 * stride, dtype=torch.bfloat16, device="cuda")
    else:
        buffer = torch.frombuffer(mmap.mmap(-1, 140 * stride), dtype=torch.bfloat16)
    spread = {
        name: buffer.as_strided(inputs[name].shape, (0, stride, 64, 1), 64 * index).copy_(inputs[name])
        for index, name in enumerate(name for name in "qkvbw" if name in inputs)
    }
    assert same_bytes(run(backend, function_of(member), inputs | spread), run(backend, function_of(member), inputs))


@pytest.mark.parametrize("backend, member", cases(ON_GPU, "gated_delta_rule", "linear_attn"))
def test_results_of_more_than_two_billion_elements(backend, member):
    device_of(backend)
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 70 << 30:
        pytest.skip("needs 70 GiB of GPU memory")
    one = sample(member, (1, 2048, 16, 128, 128), device="cuda")

    def last_of(copies):
        leaves = {
            name: tensor.expand(copies, *tensor.shape[1:]).contiguous().requires_grad_() for name, tensor in one.items()
        }
        o, _ = function_of(member)(**leaves)
        gradients = torch.autograd.grad(o, list(leaves.values()), one["v"].expand_as(o))
        return dict(enumerate(tensor[-1].clone() for tensor in (o.detach(), *gradients)))

    with mock.patch.dict("os.environ", WARPVET_BACKEND=backend):
        assert same_bytes(last_of(513), last_of(9))


@pytest.mark.parametrize("backend, member", cases(EVERYWHERE, "gdn2", "kda", "gated_delta_rule", share=SHARE))
def test_gates_that_are_views_of_one_buffer(backend, member):
    inputs = sample(member, (2, 70, 2, 64, 64))
    gates = {name: inputs[name].float().reshape(2, 70, 2, -1) for name in GATES[member]}
    buffer = torch.cat(list(gates.values()), -1).to(device_of(backend))
    parts = buffer.split([gate.shape[-1] for gate in gates.values()], -1)
    views = {name: part.squeeze(-1) for name, part in zip(gates, parts, strict=True)}
    check(backend, function_of(member), inputs | views, BOUND)


@pytest.mark.parametrize(
    "backend, member, size", cases(EVERYWHERE, *itertools.product(MEMBERS, (64, 72, 100)), share=SHARE)
)
def test_a_huge_value_just_past_each_tensor(backend, member, size):
    inputs = sample(member, (1, 70, 1, size, size), states=1)
    for name, tensor in inputs.items():
        buffer = torch.full((tensor.numel() + 8192,), 1e30, dtype=tensor.dtype, device=device_of(backend))
        inputs[name] = buffer[: tensor.numel()].view_as(tensor).copy_(tensor)
    check(backend, function_of(member), inputs, BOUND, by_token=size == 100)


@pytest.mark.parametrize("backend, member", cases(EVERYWHERE, *GATED, share=SHARE))
def test_a_later_gate_leaves_earlier_tokens_their_bits(backend, member):
    inputs = sample(member, (1, 64, 1, 64, 64), states=1)
    before = run(backend, function_of(member), inputs)["o"]
    for value in (-0.5, -30, -100):
        inputs["g"][:, 8] = value
        after = run(backend, function_of(member), inputs)["o"]
        assert torch.equal(after[:, :8], before[:, :8]) and not torch.equal(after[:, 8], before[:, 8])


@pytest.mark.parametrize("backend, member", cases(EVERYWHERE, "gdn2", "gated_delta_rule", "gla"))
def test_over_128_blocks_give_the_same_bytes_twice(backend, member):
    inputs = sample(member, (5, 1000 if backend in ON_GPU else 9, 28, 64, 64))
    assert same_bytes(*(run(backend, function_of(member), inputs, seed=seed) for seed in (2, 3)))


def assert_spoiled_alike(backend, member, inputs, d_o, **expectation):
    found = run(backend, function_of(member), inputs, d_o, **expectation)
    # The recurrence in fp32, rounded once, as a caller would write it.
    wide = results(definitions.function_of(member), {name: one.float() for name, one in inputs.items()}, d_o)
    expected = {name: one.to(found[name].dtype) for name, one in wide.items()}
    assert [name for name in found if not torch.equal(found[name].isfinite(), expected[name].isfinite())] == []
    assert_within(*({name: one.nan_to_num(0, 0, 0) for name, one in side.items()} for side in (found, expected)), BOUND)
    return found


PLANTED = [
    (member, name, value)
    for member in MEMBERS
    for name in ("q", "k", "v", *GATES[member], "initial_state", "d_o")
    for value in (("nan", "inf", "-inf") if name == "g" else ("nan", "inf"))
]


@pytest.mark.parametrize("backend, member, name, value", cases(EVERYWHERE, *PLANTED, share=SHARE / 2))
def test_non_finite_values_stand_where_the_token_recurrence_puts_them(backend, member, name, value):
    inputs = sample(member, (1, 110, 2, 64, 64), states=1)
    d_o = sample(member, (1, 110, 2, 64, 64), seed=1)["v"]
    tensor = (inputs | {"d_o": d_o})[name]
    tensor[(0, 1, 5, 3) if name == "initial_state" else (0, 100, 1, 3)[: tensor.ndim]] = float(value)
    found = assert_spoiled_alike(backend, member, inputs, d_o, mends=True)
    assert all(one.isfinite().all() for one in found.values()) == (value == "-inf")


@pytest.mark.parametrize("backend, member", cases(EVERYWHERE, *MEMBERS, share=SHARE))
def test_fp16_values_whose_state_passes_its_range(backend, member):
    inputs = sample(member, (1, 140, 1, 64, 64), torch.float16, states=1)
    inputs["v"] = inputs["v"].sign() * 6e4
    inputs["initial_state"] *= 5e5
    found = assert_spoiled_alike(backend, member, inputs, inputs["v"].sign() / 1024, by_token=None)
    assert found["o"].isfinite().all()


WRONG_TABLES = "0,900,70", "-5,30,2000000000", "60,20,10", "0,-9000000000,9000000000"


@pytest.mark.parametrize(
    "backend, member, table",
    cases([*SIMULATED, *ON_GPU], *itertools.product(("gdn2", "simple_gla"), WRONG_TABLES), share=0.2),
)
def test_a_wrong_table_on_the_gpu_acts_as_its_nearest_right_one(backend, member, table):
    offsets = torch.tensor([int(part) for part in table.split(",")])
    inputs = sample(member, (1, 100, 1, 64, 64), states=2)
    with mock.patch.object(_call, "check_offsets"):
        found = run(backend, function_of(member), inputs, cu_seqlens=offsets)
        safe = run(backend, function_of(member), inputs, cu_seqlens=offsets.clamp(0, 100).cummax(0).values)
    assert same_bytes(found, safe) and found["o"].isfinite().all()
