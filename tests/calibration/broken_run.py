"""Runs the calibration on a broken build: python broken_run.py MODULE RESULTS

For each break and each of its prefixes, RESULTS gets the first case that fails, or null.
"""

import importlib.util
import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from breaks import BREAKS

UNBROKEN = -1


def load_cases(module):
    spec = importlib.util.spec_from_file_location("warpvet._native", module)
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    sources = map(importlib.import_module, ("hopper", "published", "blackwell"))
    return {name: case for source in sources for name, case in source.CASES.items()}


def first_to_fail(number, groups):
    from warpvet import sim

    def fails(name):
        try:
            CASES[name]()
        except (AssertionError, sim.Fault):
            return True
        return False

    os.environ["BREAK"] = str(number)
    return {key: next(filter(fails, names), None) for key, names in groups.items()}


def in_a_fork(*arguments):
    """The simulator keeps tables of its layouts, so no process can try two breaks."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(first_to_fail, *arguments).result()


if __name__ == "__main__":
    CASES = load_cases(sys.argv[1])
    noticed = {}
    for number, (name, one) in enumerate(BREAKS.items()):
        groups = {prefix: [case for case in CASES if case.startswith(prefix)] for prefix in one.cases.split()}
        noticed[name] = in_a_fork(number, groups)
    witnesses = {case: [case] for found in noticed.values() for case in found.values() if case}
    Path(sys.argv[2]).write_text(json.dumps({"noticed": noticed, "unbroken": in_a_fork(UNBROKEN, witnesses)}))
