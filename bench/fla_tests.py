"""A pytest plugin that points a seeded sample of flash-linear-attention's own tests at `warpvet.ops`.

    PYTHONPATH=WARPVET/bench pytest -p fla_tests tests/ops/test_{gdn2,kda,gdn,delta,gla,simple_gla,linear_attn}.py

Run it in a checkout of fla. It draws ten cases from each file, and adds all those of paged decoding. Where a test
compares a chunk function with fla's twin, the twin stays fla's, if there is a GPU to run it.
"""

import random
import re
from pathlib import Path

import pytest
import torch

from warpvet import ops

_OF_OUR_FUNCTIONS = re.compile(r"test_(chunk|fused_recurrent|normalize)")
# Tests of fla's insides, and of what docs/recurrence.md lists as refused or ignored.
_LEFT_OUT = re.compile(r"blackwell_triton_guard|fused_chunk|invalid_chunk_size|return_intermediate_states")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--cases", type=int, default=10, help="from each file")
    parser.addoption("--sample-seed", type=int, default=0)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    by_file: dict[Path, list[pytest.Item]] = {}
    paged = [item for item in items if "vllm_decode" in item.name]
    for item in items:
        if _OF_OUR_FUNCTIONS.match(item.name) and not _LEFT_OUT.search(item.name) and item not in paged:
            by_file.setdefault(item.path, []).append(item)
    items[:] = paged + [
        item
        for cases in by_file.values()
        for item in random.Random(config.getoption("sample_seed")).sample(
            cases, min(config.getoption("cases"), len(cases))
        )
    ]


@pytest.fixture(autouse=True)
def _our_functions(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
    keeps_twin = request.node.name.startswith("test_chunk") and torch.cuda.is_available()
    names = [name for name in ops.__all__ if name.startswith("chunk") or not keeps_twin]
    for name in vars(request.module).keys() & names:
        monkeypatch.setattr(request.module, name, getattr(ops, name))
    # fla takes the arguments for serving only here.
    monkeypatch.setattr(request.module, "fused_recurrent_kda_fwd", ops.fused_recurrent_kda, raising=False)
    # Some tests take the function as a parameter.
    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    for key, value in parameters.items():
        if getattr(value, "__name__", None) in names:
            monkeypatch.setitem(parameters, key, getattr(ops, value.__name__))
