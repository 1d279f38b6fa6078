"""What a launch takes, and the errors for what it does not."""

import struct
import types

import numpy
import pytest
import torch
import triton
import triton.language as tl
from watch import Kernels, zeros

from warpvet import UsageError, sim


@pytest.fixture(scope="module")
def module():
    return Kernels("arguments.cu").module


# nvcc may declare a parameter's type differently for each.
@pytest.fixture(scope="module")
def blackwell_module():
    return Kernels("arguments.cu", "sm_100a").module


def scalars(module, tiny=0, word=0, wide=0, single=0.0, twice=0.0):
    out = torch.zeros(5, dtype=torch.float64)
    module.launch("scalars", 1, 1, out, tiny, word, wide, single, twice)
    return out.tolist()


@pytest.mark.parametrize("which", ["module", "blackwell_module"])
@pytest.mark.parametrize(
    "values",
    [
        (-128, -(2**31), -(2**40), 1.5, 0.1),
        (True, numpy.int32(3), numpy.int64(-4), numpy.float32(0.5), numpy.float64(0.25)),
        (1, 2, 3, 4, 5),
    ],
    ids=["python", "numpy", "integers for floats"],
)
def test_scalars_arrive(request, which, values):
    assert scalars(request.getfixturevalue(which), *values) == list(values)


@pytest.mark.parametrize(
    ("index", "given"),
    [
        (1, {"tiny": 256}),
        (2, {"word": 2**32}),
        (2, {"word": -(2**31) - 1}),
        (2, {"word": 1.5}),
        (2, {"word": "1"}),
        (2, {"word": [1]}),
        (2, {"word": zeros(1)}),
        (3, {"wide": 2**64}),
        (4, {"single": 1j}),
        (5, {"twice": torch.ones(1)}),
        (5, {"twice": 10**400}),
    ],
)
def test_bad_scalar(module, index, given):
    with pytest.raises(UsageError, match=f"argument {index}"):
        scalars(module, **given)


def test_structure_is_passed_as_bytes(module):
    out = zeros(1)
    module.launch("pair", 1, 1, out, struct.pack("ii", 9, 2))
    assert out.item() == 7
    with pytest.raises(UsageError, match="argument 1 .* 8 bytes, and got 4"):
        module.launch("pair", 1, 1, out, bytes(4))


def test_views_and_arrays_are_written_in_place(module):
    for whole in (zeros(4), numpy.zeros(4, numpy.int32)):
        module.launch("fill", 1, 2, whole[1:])
        assert whole.tolist() == [0, 7, 7, 0]


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: torch.empty(4, device="meta"), id="not on the CPU"),
        pytest.param(lambda: torch.ones(4).to_sparse(), id="sparse"),
        pytest.param(lambda: numpy.frombuffer(bytes(16), numpy.int32), id="read-only"),
        pytest.param(lambda: numpy.array([None]), id="objects"),
        pytest.param(lambda: [0, 0], id="list"),
        pytest.param(lambda: 1.5, id="float"),
        pytest.param(lambda: sim.Unwritten([0, 0]), id="unwritten list"),
        pytest.param(lambda: sim.Unwritten(torch.ones(4).to_sparse()), id="unwritten sparse"),
    ],
)
def test_bad_buffer(module, make):
    with pytest.raises(UsageError):
        module.launch("fill", 1, 1, make())


@pytest.mark.parametrize("number", [0, 2])
def test_wrong_number_of_arguments(module, number):
    with pytest.raises(UsageError, match=f"fill takes 1 arguments?, and got {number}"):
        module.launch("fill", 1, 1, *[None] * number)


def test_kernel_answers_to_its_plain_name(module):
    out = zeros(1)
    module.launch("add_and_scale", 1, 1, out)
    assert out.item() == 1


@pytest.mark.parametrize("name", ["absent", "", "add", "overloaded", None])
def test_name_of_no_one_kernel_lists_those_there_are(module, name):
    with pytest.raises(UsageError, match="bounded.*fill"):
        module.launch(name, 1, 1, zeros(1))


@pytest.mark.parametrize("grid", [2, [2], (1, 2, 3), torch.Size([2, 2]), numpy.int64(2)], ids=repr)
def test_good_grid(module, grid):
    assert module.launch("bounded", grid, 64).finished


@pytest.mark.parametrize("grid", [0, -1, 1.0, "1", None, (), (1, 0), (1, 1, 1, 1), 2**31, (1, 65536)], ids=repr)
def test_bad_grid(module, grid):
    with pytest.raises(UsageError, match="grid"):
        module.launch("bounded", grid, 1)


@pytest.mark.parametrize("block", [0, 1025, (32, 33), (1, 1, 65), (2**16, 2**16), 2**32, 32.0], ids=repr)
def test_bad_block(module, block):
    with pytest.raises(UsageError, match="block"):
        module.launch("fill", 1, block, zeros(1024))


def test_block_over_the_launch_bounds(module):
    with pytest.raises(UsageError, match="64 threads"):
        module.launch("bounded", 1, 65)


def test_grid_too_large_to_simulate_is_not_the_kernels_fault(module):
    with pytest.raises(sim.Unsupported, match="blocks"):
        module.launch("bounded", (2**31 - 1, 65535, 65535), 1)


def test_limit_of_shared_memory(module):
    assert module.launch("bounded", 1, 1, shared=227 * 1024).finished
    with pytest.raises(UsageError, match="shared memory.*232449"):
        module.launch("bounded", 1, 1, shared=227 * 1024 + 1)


@pytest.mark.parametrize("value", [-1, 1.5, None, 2**64])
@pytest.mark.parametrize("option", ["shared", "seed", "budget", "threads"])
def test_bad_option(module, option, value):
    with pytest.raises(UsageError, match=option):
        module.launch("bounded", 1, 1, **{option: value})


def test_good_tensor_map(module):
    assert module.launch("mapped", 1, 1, sim.TensorMap(zeros(8, 64)[:, 4:], (8, 32), swizzle=128)).finished


@pytest.mark.parametrize(
    ("tensor", "box", "swizzle", "says"),
    [
        (zeros(8, 64), (8,), 0, "box"),
        (zeros(8, 64), 8, 0, "box"),
        (zeros(8, 64), (0, 4), 0, "1 to 256"),
        (zeros(8, 64), (257, 4), 0, "1 to 256"),
        (zeros(8, 64), (-1, 4), 0, "box"),
        (zeros(8, 64), (8, 3), 0, "multiple of 16"),
        (zeros(8, 64), (8, 4), 16, "swizzle"),
        (zeros(8, 64), (8, 16), 32, "swizzle"),
        (zeros(8, 64).T, (8, 4), 0, "stride"),
        (zeros(8, 63), (8, 4), 0, "stride"),
        (zeros(8, 64)[:, 1:], (8, 4), 0, "address"),
        (zeros(0, 64), (8, 4), 0, "zero"),
        (zeros(1, 1, 1, 1, 1, 4), (1, 1, 1, 1, 1, 4), 0, "5 dimensions"),
        (zeros(), (), 0, "tensor map"),
        (zeros(8, 64).to(torch.complex128), (8, 4), 0, "complex128|type"),
        ([[0] * 4], (1, 4), 0, "tensor"),
    ],
)
def test_bad_tensor_map(module, tensor, box, swizzle, says):
    with pytest.raises(UsageError, match=says):
        module.launch("mapped", 1, 1, sim.TensorMap(tensor, box, swizzle))


@triton.jit
def fill(out, value, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), value)


def test_a_wrapper_may_point_into_its_tensor():
    out = zeros(12)
    inner = types.SimpleNamespace(whole=out, dtype=out.dtype, data_ptr=out[4:].data_ptr)
    with sim.triton_target():
        fill[(1,)](inner, 2.0, 8)
    assert out.tolist() == [0.0] * 4 + [2.0] * 8


def test_a_compiled_triton_kernel_takes_exactly_its_arguments():
    out = zeros(8)
    with sim.triton_target():
        launch = fill[(1,)](out, 2.0, 8)[1, 1, 1]
        launch(out, 3.0, 8)
        for wrong in ((out, 4.0), (out, out, 4.0, 8)):
            with pytest.raises(TypeError, match=f"fill takes 3 arguments.* launched with {len(wrong)}"):
                launch(*wrong)
    assert out.tolist() == [3.0] * 8
