import blackwell
import pytest


@pytest.mark.parametrize("name", blackwell.CASES)
def test_generated_kernel_is_right(name):
    blackwell.CASES[name]()
