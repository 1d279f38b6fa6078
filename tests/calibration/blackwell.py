"""Step 2 of the calibration: other people's generators are the truth for sm_100a.

CASES maps a name to a callable that raises AssertionError, or whatever the simulator raises.
"""

import cute_cases
import triton_cases

CASES = triton_cases.CASES | cute_cases.CASES
