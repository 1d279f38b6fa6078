"""The order in which an audit judges its pairs."""

import random
import sqlite3

from warpvet.audit.database import read_texts

# Autotune configurations, unrolled loops and builds. Each mention adds about half a plain check's time.
_SLOW_SIGNS = ("Config(", "static_range(", "load_inline")


def in_judging_order(database: sqlite3.Connection, pairs: list[int]) -> list[int]:
    """Mixed, since a corpus keeps like with like, and then either the cores or the GPU stand idle.

    A kernel that looks n times as slow starts in the first n-th of the run, so that it does not end alone.
    """
    draw = random.Random(0).random
    return sorted(pairs, key=lambda pair: draw() / _slowness(read_texts(database, pair)[1]))


def _slowness(kernel: str) -> float:
    return 1 + sum(map(kernel.count, _SLOW_SIGNS)) / 2
