"""The order in which an audit judges its pairs."""

import random
import sqlite3

# Autotune configurations, unrolled loops and builds. Each mention adds about half a plain check's time.
_SLOW_SIGNS = ("Config(", "static_range(", "load_inline")


def in_judging_order(database: sqlite3.Connection, pairs: list[int]) -> list[int]:
    """Mixed, since a corpus keeps like with like, and then either the cores or the GPU stand idle.

    A kernel that looks n times as slow starts in the first n-th of the run, so that it does not end alone.
    """
    query = "SELECT pairs.id, text FROM pairs JOIN texts ON texts.id = kernel"
    slowness = {pair: 1 + sum(map(text.count, _SLOW_SIGNS)) / 2 for pair, text in database.execute(query)}
    draw = random.Random(0).random
    return sorted(pairs, key=lambda pair: draw() / slowness[pair])
