"""The short cut past Triton's launcher, against a stand-in for the driver."""

import ctypes
import struct
import types

import pytest
import torch

from warpvet.worker.languages.triton.quick_launch import QuickLauncher

PLAIN = {"num_warps": 4, "shared": 512, "num_ctas": 1, "global_scratch_size": 0, "profile_scratch_size": 0}
PLAIN |= {"launch_cooperative_grid": False, "launch_pdl": False}


class OnGpu(torch.Tensor):
    is_cuda = True


TENSOR = torch.zeros(4).as_subclass(OnGpu)


def launch(kinds=("*fp32",), values=(TENSOR,), grid=(3, 2, 1), status=0, hook=None, **features):
    """What the driver was given, and what Triton's launcher was."""
    direct, usual = [], []

    def driver(*arguments):
        direct.append((*arguments[:9], [ctypes.string_at(address, 8) for address in arguments[9]]))
        return status

    source = types.SimpleNamespace(signature=dict(enumerate(kinds)))
    metadata = types.SimpleNamespace(**PLAIN | features)
    launcher = QuickLauncher(driver, lambda *_: lambda *given: usual.append(given), source, metadata)
    launcher(*grid, 77, 99, None, None, hook or types.SimpleNamespace(calls=[]), None, *values)
    return direct, usual


def test_each_parameter_reaches_the_driver_and_constants_do_not():
    kinds = "*fp16", "i32", "constexpr", "fp32", "i64", "u1"
    ((*launched, slots),), usual = launch(kinds, (TENSOR, -5, "relu", 0.1, -(2**40), True))
    assert (launched, usual) == ([99, 3, 2, 1, 128, 1, 1, 512, 77], [])
    found = [struct.unpack_from(code, slot)[0] for code, slot in zip("QifqBQQ", slots, strict=True)]
    assert found == [TENSOR.data_ptr(), -5, torch.tensor(0.1).item(), -(2**40), 1, 0, 0]


@pytest.mark.parametrize(
    "unusual",
    [
        {"values": [torch.zeros(4)]},
        {"values": [1234]},
        {"values": []},
        {"kinds": ["i32"], "values": [2**31]},
        {"kinds": ["i32"], "values": [1.5]},
        {"kinds": ["fp32"], "values": [1e39]},
        {"kinds": ["bf16"], "values": [1.0]},
        {"kinds": [("i32", "i32")], "values": [(2, 3)]},
        {"grid": (-1, -1, 1)},
        {"grid": (0, 2**32, 1)},
        {"grid": (0, 1, 1), "values": [torch.zeros(4)]},
        {"grid": (2**32 + 1, 1, 1)},
        {"grid": (2**16, 2**15, 1)},
        {"kinds": ["u1"], "values": [0.5]},
        {"grid": (2.0, 1, 1)},
        {"hook": print},
        {"hook": types.SimpleNamespace(calls=[print])},
        {"num_ctas": 2},
        {"global_scratch_size": 128},
        {"launch_cooperative_grid": True},
    ],
)
def test_what_is_not_plain_is_left_to_triton(unusual):
    direct, usual = launch(**unusual)
    assert (len(direct), len(usual)) == (0, 1)


def test_an_empty_grid_launches_nothing_and_builds_no_launcher():
    assert launch(grid=(0, 1, 1)) == ([], [])


def test_triton_repeats_a_launch_that_fails():
    direct, usual = launch(status=1)
    assert len(direct) == 1 and [given[-1] is TENSOR for given in usual] == [True]
