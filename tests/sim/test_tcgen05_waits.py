"""tcgen05.mma: its waits, its fences and its descriptors."""

import pytest
import torch
from watch import Kernels

NONE, NO_LOAD_WAIT, NO_WAIT, NO_COMMIT, REFILL, NO_PROXY_FENCE, NO_FENCE, ACCUMULATES, SEEDED, SEEDED_NO_WAIT = range(
    10
)
# Every matrix descriptor of tcgen05 has this bit, and none of wgmma's has.
FIXED_BIT = 1 << 46


@pytest.fixture(scope="module")
def kernels():
    return Kernels("tcgen05_mma.cu", "sm_100a")


def f16_into_f32(rows=128, columns=16):
    return 1 << 4 | columns // 8 << 17 | rows // 16 << 24


def product(kernels, slip=NONE, instruction=None, descriptor_bits=FIXED_BIT):
    instruction = f16_into_f32() if instruction is None else instruction
    return kernels.run("product", 1, 128, torch.zeros(128), slip, instruction, descriptor_bits)


def test_right_product(kernels):
    runs = product(kernels)
    runs.is_clean(16)
    assert "tcgen05.mma f16 into f32" in runs.results[0].forms


def test_sum_is_loaded_before_its_wait(kernels):
    product(kernels, NO_WAIT).faults("missing-wait", "multiply", "load(", says="column 0 of tensor memory")


def test_loaded_value_is_used_before_its_wait(kernels):
    runs = product(kernels, NO_LOAD_WAIT)
    runs.departs("missing-wait", "= early", says="wait::ld")
    runs.gives(16)


def test_wait_with_no_commit(kernels):
    product(kernels, NO_COMMIT).faults("deadlock", "!= kNoWait")


def test_operand_is_refilled_before_the_wait(kernels):
    product(kernels, REFILL).faults("missing-wait", "multiply", "== kRefill", says=r"byte \d+ of shared memory")


@pytest.mark.parametrize(
    ("slip", "snippet", "fence"),
    [(NO_PROXY_FENCE, "multiply", "fence.proxy.async"), (NO_FENCE, "load(", "tcgen05.fence::after_thread_sync")],
)
def test_missing_fence(kernels, slip, snippet, fence):
    runs = product(kernels, slip)
    runs.departs("missing-fence", snippet, says=fence)
    runs.gives(16)


def test_first_product_accumulates(kernels):
    product(kernels, ACCUMULATES).faults("unwritten", "multiply", says="column 0 of tensor memory")


def test_stores_feed_the_product_only_after_their_wait(kernels):
    product(kernels, SEEDED).is_clean(17)
    product(kernels, SEEDED_NO_WAIT).faults("missing-wait", "store(", "multiply", says="of tensor memory")


def test_64_rows_write_half_of_the_lanes(kernels):
    product(kernels, instruction=f16_into_f32(rows=64)).faults("unwritten", "load(", says="column 0 of tensor memory")


def test_product_wider_than_its_allocation(kernels):
    runs = product(kernels, instruction=f16_into_f32(columns=64))
    runs.faults("tensor-memory", "multiply", says="column 32 .*not allocated")


@pytest.mark.parametrize("bits", [0, f16_into_f32(rows=96), f16_into_f32(columns=0), 0xDEADBEEB, 0xDEADBEEF], ids=hex)
def test_garbage_instruction_descriptor(kernels, bits):
    product(kernels, instruction=bits).faults("illegal", "multiply", says=f"instruction descriptor {bits:#x}")


@pytest.mark.parametrize("bits", [0, FIXED_BIT | 3 << 61, 2**64 - 1], ids=hex)
def test_garbage_matrix_descriptor(kernels, bits):
    product(kernels, descriptor_bits=bits).faults("illegal", "multiply", says="matrix descriptor 0x")


def test_matrix_descriptor_outside_shared_memory(kernels):
    product(kernels, descriptor_bits=FIXED_BIT | 0x2000).faults("stray-access", "multiply", says="of shared memory")
