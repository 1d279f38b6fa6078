import cluster_cases
import hopper
import pytest

from warpvet import sim

REFUSED = {"control/call/recursive": "a recursive call"}


@pytest.mark.parametrize("name", [name for name in hopper.CASES if name not in REFUSED])
def test_simulator_matches_the_h100(name):
    hopper.CASES[name]()


def test_an_instruction_for_a_blocks_own_shared_memory_needs_its_rank():
    """An H200 ends this launch with CUDA_ERROR_ILLEGAL_INSTRUCTION."""
    case = cluster_cases.in_clusters("and.b32 %r8, %near, 0xFFFFFF; ld.shared.b32 %r8, [%r8]; keep %r8;")
    with pytest.raises(sim.Fault, match="gives an address of rank 0"):
        hopper.simulate(case, seed=0)


@pytest.mark.parametrize("name", REFUSED)
def test_what_the_simulator_cannot_run_is_refused_by_name(name):
    with pytest.raises(sim.Unsupported, match=REFUSED[name]):
        hopper.CASES[name]()
