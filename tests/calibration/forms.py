"""Step 3 of the calibration: our Blackwell kernels may use only the forms that step 2 shows to be right."""

from functools import cache

import blackwell


@cache
def calibrated():
    """Every one of `Result.forms` that a quick generated kernel for sm_100a runs on its way to the right product."""
    return frozenset().union(*(run().forms for name, run in blackwell.QUICK.items() if "/sm_90a/" not in name))


def assert_calibrated(result):
    unproven = sorted(result.forms - calibrated())
    assert not unproven, f"no kernel from Triton or CuTe exercises {unproven}"
