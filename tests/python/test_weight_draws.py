"""A model that is built again must hold the weights that PyTorch alone would draw."""

import contextlib

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from warpvet.worker.model.operations import OperationMode
from warpvet.worker.model.weight_draws import WeightDraws

SIDE = 1024
FILLS = {
    "uniform": lambda: torch.empty(SIDE, SIDE).uniform_(),
    "wider": lambda: torch.empty(SIDE, SIDE).uniform_(-1, 1),
    "normal": lambda: torch.empty(SIDE, SIDE).normal_(),
    "transposed": lambda: torch.empty(SIDE, SIDE).T.normal_(),
    "half": lambda: torch.empty(SIDE, SIDE, dtype=torch.half).uniform_(),
    "changed afterwards": lambda: torch.empty(SIDE, SIDE).uniform_().mul_(2),
    "small": lambda: torch.randn(3),
    "own generator": lambda: torch.empty(SIDE, SIDE).uniform_(generator=torch.Generator().manual_seed(9)),
}


def build(seed, names, mode):
    torch.manual_seed(seed)
    with mode:
        return [*(FILLS[name]() for name in names), torch.rand(2)]


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 1), st.lists(st.sampled_from(list(FILLS)), max_size=2)), max_size=4))
@example([(0, [name]) for name in ["changed afterwards", *FILLS]] + [(1, ["uniform"]), (0, ["small", "uniform"])])
def test_the_weights_and_later_draws_are_pytorchs_own(builds):
    draws = WeightDraws()
    for seed, names in builds:
        assert all(map(torch.equal, build(seed, names, draws), build(seed, names, contextlib.nullcontext())))


@pytest.mark.parametrize(("side", "drawn"), [(SIDE, 1), (SIDE // 2, 3)])
def test_a_large_weight_is_drawn_once(side, drawn):
    seen, draws = [], WeightDraws()

    class Watch(OperationMode):
        def run(self, operation, args, kwargs):
            seen.append(operation)
            return operation(*args, **kwargs)

    for _ in range(3):
        torch.manual_seed(0)
        with Watch(), draws:
            torch.nn.Linear(side, side, bias=False)
    assert seen.count(torch.ops.aten.uniform_.default) == drawn
