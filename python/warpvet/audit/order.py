"""The order in which an audit judges its pairs."""

import collections
import random
import re
import sqlite3

from warpvet.audit.database import read_texts

# Autotune configurations and unrolled loops. Each mention adds about half a plain check's time, and a build all of it.
_SLOW_SIGNS = ("Config(", "static_range(")
# A deep or a recurrent network takes several times as long, whatever its kernel.
_DEEP_PROBLEM = re.compile(r"nn\.(LSTM|GRU|RNN|Sequential|ModuleList|Transformer)")
_MOST_IN_A_GROUP = 16
# A check is followed by so many times its own work. Two dozen run at once, and its time is only a guess.
_LEAD = 200


def in_judging_order(database: sqlite3.Connection, pairs: list[int]) -> list[int]:
    """The kernels of a problem go together, so that they share its reference.

    The groups are mixed, since a corpus keeps like with like, and then either the cores or the GPU stand idle. One with
    a slow kernel starts early enough not to end alone, and no earlier, since deep networks together fill a GPU.
    """
    problem_of = dict(database.execute("SELECT id, problem FROM pairs"))
    slowness = {pair: _slowness(*read_texts(database, pair)) for pair in pairs}
    of_problem = collections.defaultdict(list)
    for pair in sorted(pairs, key=lambda pair: -slowness[pair]):
        of_problem[problem_of[pair]].append(pair)
    groups = [
        kernels[start : start + _MOST_IN_A_GROUP]
        for kernels in of_problem.values()
        for start in range(0, len(kernels), _MOST_IN_A_GROUP)
    ]
    draw, total = random.Random(0).random, sum(slowness.values())

    def start(group: list[int]) -> float:
        """As a share of the run."""
        slowest = slowness[group[0]]
        return draw() * max(1 / slowest, 1 - _LEAD * slowest / total)

    return [pair for group in sorted(groups, key=start) for pair in group]


def _slowness(problem: str, kernel: str) -> float:
    is_deep = _DEEP_PROBLEM.search(problem) is not None
    return 1 + ("__global__" in kernel) + 4 * is_deep + sum(map(kernel.count, _SLOW_SIGNS)) / 2
