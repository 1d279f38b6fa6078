import blackwell
import pytest

EVERY_RUN = {*blackwell.QUICK, *(f"triton/special/{name}" for name in ("sm_90a/e4m3", "sm_100a/pair", "sm_100a/nvfp4"))}
NAMES = [name if name in EVERY_RUN else pytest.param(name, marks=pytest.mark.slow) for name in blackwell.CASES]


@pytest.mark.parametrize("name", NAMES)
def test_generated_kernel_is_right(name):
    blackwell.CASES[name]()
