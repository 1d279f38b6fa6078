import hopper
import pytest

from warpvet import sim

REFUSED = {
    "warp/shfl.sync/between_branches": "lanes that meet at different copies",
    "control/call/recursive": "a recursive call",
}


@pytest.mark.parametrize("name", [name for name in hopper.CASES if name not in REFUSED])
def test_simulator_matches_the_h100(name):
    hopper.CASES[name]()


@pytest.mark.parametrize("name", REFUSED)
def test_what_the_simulator_cannot_run_is_refused_by_name(name):
    with pytest.raises(sim.Unsupported, match=REFUSED[name]):
        hopper.CASES[name]()
