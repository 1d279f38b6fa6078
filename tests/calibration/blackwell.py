"""Step 2 of the calibration: other people's generators are the truth for sm_100a.

CASES maps a name to a callable that raises AssertionError, or whatever the simulator raises.
"""

import cute_cases
import cute_pair_cases
import triton_cases
import triton_special_cases

QUICK = triton_cases.CASES | cute_cases.CASES
# Too many to compile in every run of the tests.
CASES = QUICK | triton_special_cases.CASES | cute_pair_cases.CASES
