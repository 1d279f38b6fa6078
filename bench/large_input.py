"""Host memory while a Triton kernel is judged on an input of 6 GiB."""

import concurrent.futures
import contextlib
import os
from pathlib import Path

import warpvet

CASES = Path(__file__).parent.parent / "tests" / "cases"
ROWS, COLUMNS = 4096, 393216


def resident_bytes() -> int:
    """Of this process and all below it. Pages that forks share count once for each."""
    parents, pages = {}, {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            parents[int(path.parent.name)], pages[int(path.parent.name)] = int(fields[1]), int(fields[21])
    family = [os.getpid()]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return sum(pages[member] for member in family) * os.sysconf("SC_PAGE_SIZE")


def main() -> int:
    problem = (CASES / "problems" / "softplus.py").read_text()
    problem = problem.replace("batch_size = 64", f"batch_size = {ROWS}").replace("dim = 512", f"dim = {COLUMNS}")
    assert str(ROWS) in problem and str(COLUMNS) in problem
    peak = 0
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        running = pool.submit(warpvet.check, problem, CASES / "kernels" / "softplus_plain_log.py", device="cuda")
        while not concurrent.futures.wait([running], timeout=0.02).done:
            peak = max(peak, resident_bytes())
    report = running.result()
    print(report)
    print(f"input {4 * ROWS * COLUMNS / 2**30:.1f} GiB; stated size run: {report.scope['stated_size_run']}")
    print(f"peak resident memory of all processes: {peak / 2**30:.1f} GiB")
    return 0 if report.verdict == "pass" and report.scope["stated_size_run"] else 1


if __name__ == "__main__":
    raise SystemExit(main())
