import families
import hopper
import pytest

from warpvet import sim

REFUSED = {"control/call/recursive": "a recursive call"}


@pytest.mark.parametrize("name", [name for name in hopper.CASES if name not in REFUSED])
def test_simulator_matches_the_h100(name):
    hopper.CASES[name]()


@pytest.mark.parametrize("name", hopper.UNRECORDED)
def test_case_that_no_h100_has_run(name):
    family, case = hopper.UNRECORDED[name]
    hopper.simulate(families.FAMILIES[family][case](), seed=0)
    pytest.skip(f"there is no recording to compare with: run record.py {family} on an H100")


@pytest.mark.parametrize("name", REFUSED)
def test_what_the_simulator_cannot_run_is_refused_by_name(name):
    with pytest.raises(sim.Unsupported, match=REFUSED[name]):
        hopper.CASES[name]()
