"""Two warps whose lanes all store to one word, as in the reductions of Triton 3.9."""

import pytest
from watch import SEEDS, ptx_kernel, result_of, zeros

from warpvet import sim

STORES = {"shared": "st.shared.u32 [word], %r;", "global": "st.global.u32 [%out], %r;"}
BY_LANE = "and.b32 %r, %t, 31; add.u32 %r, %r, 1;"
each_space = pytest.mark.parametrize("store", STORES.values(), ids=STORES)


def severities_of(body):
    module = sim.Module(ptx_kernel(".shared .align 4 .b8 word[4];\n" + body))
    results = [result_of(module, "k", 1, 64, zeros(1), seed=seed) for seed in SEEDS]
    assert all(finding.kind == "race" for result in results for finding in result.findings)
    return {frozenset(finding.severity for finding in result.findings) for result in results}


def always_faults(body):
    return all("fault" in found for found in severities_of(body))


@each_space
def test_warp_that_repeats_another_races_only_with_itself(store):
    assert severities_of(f"{BY_LANE}\n{store}") == {frozenset({"departure"})}


@each_space
@pytest.mark.parametrize("thread", [32, 45, 63])
def test_warps_that_differ_in_any_lane_race(store, thread):
    """The ISA lets any lane win."""
    assert always_faults(f"{BY_LANE}\nsetp.eq.u32 %p, %t, {thread};\n@%p mov.u32 %r, 99;\n{store}")


@each_space
def test_warps_with_different_lanes_race(store):
    assert always_faults(f"{BY_LANE}\nsetp.ne.u32 %p, %t, 32;\n@%p {store}")


@each_space
def test_different_instructions_race(store):
    assert always_faults(f"{BY_LANE}\nsetp.lt.u32 %p, %t, 32;\n@%p {store}\n@!%p {store}")
