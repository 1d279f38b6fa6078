"""Accesses outside their memory, or misaligned in it."""

import pytest
import torch
from watch import Kernels, count, zeros

from warpvet import sim

BAD_BYTES = [(256, "stray-access"), (-4, "stray-access"), (1 << 20, "stray-access"), (150, "misaligned")]
OWN_BYTE = 37 * 4


@pytest.fixture(scope="module")
def kernels():
    return Kernels("bounds.cu")


@pytest.mark.parametrize(("byte", "kind"), BAD_BYTES)
def test_global_load(kernels, byte, kind):
    runs = kernels.run("global_load", 3, 64, zeros(192), count(64), byte)
    runs.faults(kind, "*word", says=f"thread 37 of block 2 reads 4 bytes at byte {byte} of argument 1")
    assert not any(result.finished for result in runs.results)


def test_global_load_of_the_last_word(kernels):
    expected = count(64)
    expected[37] = 64
    kernels.run("global_load", 1, 64, zeros(64), count(64), 252).is_clean(expected)


@pytest.mark.parametrize(("byte", "kind"), BAD_BYTES)
@pytest.mark.parametrize(
    ("name", "memory"),
    [
        ("global_store", "argument 0"),
        ("global_atomic", "argument 0"),
        ("shared_store", "shared memory"),
        ("shared_load", "shared memory"),
        ("local_store", "local memory"),
        ("local_load", "local memory"),
    ],
)
def test_bad_access(kernels, name, memory, byte, kind):
    runs = kernels.run(name, 1, 64, zeros(64), byte, shared=256 if name == "shared_store" else 0)
    runs.faults(kind, "word(", says=f"thread 37 of block 0 .* 4 bytes at byte {byte} of {memory}")


@pytest.mark.parametrize("name", ["global_store", "global_atomic", "shared_store", "shared_load", "local_store"])
def test_good_access(kernels, name):
    kernels.run(name, 1, 64, zeros(64), OWN_BYTE, shared=256).is_clean(1)


def test_good_local_load(kernels):
    kernels.run("local_load", 1, 64, zeros(64), OWN_BYTE).is_clean(count(64))


def test_dynamic_shared_memory_left_out_of_the_launch(kernels):
    runs = kernels.run("shared_store", 1, 64, zeros(64), OWN_BYTE)
    runs.faults("stray-access", "*word", says="shared memory, which has 0 bytes")


def test_vector_needs_the_alignment_of_its_whole_width(kernels):
    kernels.run("vector_load", 1, 1, zeros(4), count(8), 4).is_clean([5, 6, 7, 8])
    kernels.run("vector_load", 1, 1, zeros(4), count(8), 2).faults("misaligned", "*out", says="16 bytes at byte 8 ")


def test_view_keeps_its_misalignment(kernels):
    kernels.run("vector_load", 1, 1, zeros(4), count(8)[1:], 0).faults("misaligned", "*out", says="at byte 4 ")


def test_vector_that_straddles_the_end(kernels):
    runs = kernels.run("vector_load", 1, 1, zeros(4), count(7), 4)
    runs.faults("stray-access", "*out", says="16 bytes at byte 16 of argument 1, which has 28 bytes")


def test_empty_tensor_has_no_bytes(kernels):
    kernels.run("vector_load", 1, 1, zeros(4), zeros(0), 0).faults("stray-access", "*out")


def test_thread_and_block_are_named_by_their_coordinates(kernels):
    kernels.run("store_in_plane", (2, 3), (8, 4), zeros(192)).is_clean(1)
    runs = kernels.run("store_in_plane", (2, 3), (8, 4), zeros(191))
    runs.faults("stray-access", "out[y", says=r"thread \(7, 3\) of block \(1, 2\) writes 4 bytes at byte 764 ")


def test_variable_of_the_module(kernels):
    kernels.run("table_load", 1, 1, zeros(1), 3).is_clean(4)
    kernels.run("table_load", 1, 1, zeros(1), 4).faults("stray-access", "table[index]", says="byte 16 of table")


@pytest.mark.parametrize("name", ["load_through", "store_through"])
@pytest.mark.parametrize("address", [0, 16, -16, -(2**63)])
def test_wild_pointer(kernels, name, address):
    runs = kernels.run(name, 1, 1, zeros(1), torch.tensor([address]))
    runs.faults("stray-access", "**pointers", says=f"address {address % 2**64:#x}, which is in none of its tensors")


def test_none_is_a_null_pointer(kernels):
    kernels.run("vector_load", 1, 1, zeros(4), None, 0).faults("stray-access", "*out", says="address 0x0,")


@pytest.mark.parametrize("name", ["load_through", "store_through"])
def test_tensor_that_was_not_passed_is_out_of_reach(kernels, name):
    out, bystander = zeros(1), count(1)
    with pytest.raises(sim.Fault, match=f"stray-access.*address {bystander.data_ptr():#x}"):
        kernels.module.launch(name, 1, 1, out, torch.tensor([bystander.data_ptr()]))
    assert (out.item(), bystander.item()) == (0, 1)


def test_tensor_of_an_earlier_launch_is_out_of_reach(kernels):
    earlier = zeros(1)
    pointers = torch.tensor([earlier.data_ptr()])
    kernels.module.launch("store_through", 1, 1, earlier, pointers)
    assert earlier.item() == 7
    with pytest.raises(sim.Fault, match="stray-access"):
        kernels.module.launch("store_through", 1, 1, zeros(1), pointers)


@pytest.mark.parametrize("byte", [-4, 256])
def test_overrun_leaves_the_neighbouring_bytes_alone(kernels, byte):
    whole = bytearray(768)
    middle = torch.frombuffer(whole, dtype=torch.int32, offset=256, count=64)
    with pytest.raises(sim.Fault, match="stray-access"):
        kernels.module.launch("global_store", 1, 64, middle, byte)
    assert not any(whole[:256]) and not any(whole[512:])
