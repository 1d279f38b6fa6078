"""How users' files become a problem and a kernel. docs/adding-a-format.md says how to add a format."""

from warpvet.formats.kernelbench import KERNELBENCH
from warpvet.formats.problem_format import Pair
from warpvet.source import Source

# The first that recognises the problem is used.
PROBLEM_FORMATS = [
    KERNELBENCH,
]


def convert(problem: Source, kernel: Source) -> Pair:
    return next(one for one in PROBLEM_FORMATS if one.recognises(problem)).convert(problem, kernel)
