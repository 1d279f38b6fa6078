"""Records an H100's outputs: python tests/calibration/record.py [FAMILY ...]

Needs numpy, ptxas and the CUDA driver. With --assemble-only it needs no GPU.
The recordings are from an H100 80GB HBM3, with driver 580.178.04 and ptxas 13.0.88. Those of wmma, narrow, double
and cluster are from an H200.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import families
import numpy as np
from cuda_driver import Gpu

PATIENCE_SECONDS = 15


def assemble(case):
    """The cubin, or the error."""
    with tempfile.TemporaryDirectory() as folder:
        ptx, cubin = Path(folder, "case.ptx"), Path(folder, "case.cubin")
        ptx.write_text(case.ptx)
        # Otherwise ptxas fuses a mul and an add that name no rounding mode.
        done = subprocess.run(["ptxas", "-arch=sm_90a", "--fmad=false", ptx, "-o", cubin], capture_output=True)
        return RuntimeError(done.stderr.decode().strip()) if done.returncode else cubin.read_bytes()


def run_until_failure(jobs, pipe):
    try:
        gpu = Gpu()
        for _, case, cubin in jobs:
            output = gpu.run(case, cubin)
            if not np.array_equal(output, gpu.run(case, cubin)):
                raise RuntimeError("two runs differ")
            pipe.send(output)
    except RuntimeError as error:
        pipe.send(error)


def run_all(jobs):
    """Yields each key with its output or error. A fault spoils its process, so a new one takes over the rest."""
    while jobs:
        ours, theirs = multiprocessing.Pipe()
        worker = multiprocessing.get_context("fork").Process(target=run_until_failure, args=(jobs, theirs))
        worker.start()
        outcome = None
        while jobs and not isinstance(outcome, Exception):
            outcome = ours.recv() if ours.poll(PATIENCE_SECONDS) else TimeoutError("no answer")
            yield jobs.pop(0)[0], outcome
        worker.kill()
        worker.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=f"any of {', '.join(families.NAMES)}")
    parser.add_argument("--into", type=Path, default=families.FOLDER)
    parser.add_argument("--assemble-only", action="store_true")
    options = parser.parse_args()
    chosen = options.families or families.NAMES
    if unknown := set(chosen) - set(families.NAMES):
        parser.error(f"no such family: {', '.join(sorted(unknown))}")

    cases = {(family, name): build() for family in chosen for name, build in families.FAMILIES[family].items()}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = dict(zip(cases, pool.map(assemble, cases.values()), strict=True))
    if not options.assemble_only:
        outcomes |= run_all([(key, cases[key], cubin) for key, cubin in outcomes.items() if isinstance(cubin, bytes)])
        options.into.mkdir(parents=True, exist_ok=True)
        for family in chosen:
            outputs = {name: outcomes[family, name] for name in families.FAMILIES[family]}
            if good := {name: output for name, output in outputs.items() if isinstance(output, np.ndarray)}:
                families.save(options.into, family, good)

    failures = {key: error for key, error in outcomes.items() if isinstance(error, Exception)}
    for (family, name), error in failures.items():
        print(f"{family}/{name}: {error}", file=sys.stderr)
    print(f"{len(cases) - len(failures)} of {len(cases)} cases succeeded")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
