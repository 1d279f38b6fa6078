"""wgmma's registers and shared operands are its own until it is waited for."""

import pytest
import torch
from watch import Kernels

NONE, NO_WAIT, NO_COMMIT, REFILL_A, REFILL_B, NO_BARRIER, NO_PROXY_FENCE, NO_FENCE, HALF_FILLED = range(9)


@pytest.fixture(scope="module")
def kernels():
    return Kernels("wgmma.cu")


def product(kernels, slip, threads=128):
    return kernels.run("product", 1, threads, torch.zeros(128), slip)


def test_right_product(kernels):
    product(kernels, NONE).is_clean(16)


@pytest.mark.parametrize("slip", [NO_WAIT, NO_COMMIT])
def test_sum_is_used_before_its_wait(kernels, slip):
    product(kernels, slip).faults("missing-wait", "multiply", "out[thread", says="wgmma.wait_group")


@pytest.mark.parametrize(("slip", "refill"), [(REFILL_A, "fill(a, 512, 0)"), (REFILL_B, "fill(b, 64, 0)")])
def test_operand_is_refilled_before_the_wait(kernels, slip, refill):
    product(kernels, slip).faults("missing-wait", "multiply", refill, says=r"byte \d+ of shared memory")


def test_no_barrier_after_the_operands_are_written(kernels):
    for result in product(kernels, NO_BARRIER).results:
        assert result.findings[0].kind in ("race", "missing-wait")
        assert "wgmma.mma_async" in result.findings[0].message and "st.shared" in result.findings[0].message


def test_operand_that_is_half_written(kernels):
    product(kernels, HALF_FILLED).faults("unwritten", "multiply", says="byte 1024 of shared memory")


@pytest.mark.parametrize(("slip", "fence"), [(NO_PROXY_FENCE, "fence.proxy.async"), (NO_FENCE, "wgmma.fence")])
def test_missing_fence(kernels, slip, fence):
    runs = product(kernels, slip)
    runs.departs("missing-fence", "multiply", says=fence)
    runs.gives(16)


def test_three_warps_are_no_warpgroup(kernels):
    product(kernels, NONE, threads=96).faults("deadlock", "multiply", says="warpgroup")


def test_wait_leaves_the_latest_group_in_flight(kernels):
    kernels.run("two_products", 1, 128, torch.zeros(128), False).is_clean(32)
    kernels.run("two_products", 1, 128, torch.zeros(256), True).faults("missing-wait", "multiply(latest", "out[128")


def test_operand_is_refilled_while_another_warpgroup_reads_it(kernels):
    kernels.run("two_warpgroups", 1, 256, torch.zeros(256), True).is_clean(16)
    runs = kernels.run("two_warpgroups", 1, 256, torch.zeros(256), False)
    runs.faults("missing-wait", "multiply", "a[0] = 0", says="byte 0 of shared memory")
