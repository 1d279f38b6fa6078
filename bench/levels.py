"""The time of a check at each level, over the right kernels of tests/cases. The levels take turns."""

import json
import statistics

import sweep
from cases import TESTS

from warpvet.contract import LEVELS


def main() -> int:
    arguments = sweep.parser(__doc__).parse_args()
    right = [case for case in json.loads((TESTS / "cases" / "cases.json").read_text()) if case["expect"] == "pass"]
    pairs = [(TESTS / "cases" / case["problem"], TESTS / "cases" / case["kernel"]) for case in right]
    sweep.start_workers(arguments)
    runs = [(*pair, {"level": level, "fail_fast": level != LEVELS[-1]}) for pair in pairs for level in LEVELS]
    reports = sweep.sweep(runs, arguments)
    seconds = {level: [report.seconds for report in reports if report.level == level] for level in LEVELS}
    for level, times in seconds.items():
        shares = [one / whole for one, whole in zip(times, seconds[LEVELS[-1]], strict=True)]
        total = sum(times) / sum(seconds[LEVELS[-1]])
        print(
            f"  {level}: median {statistics.median(times):.2f} s; {total:.0%} of a full one, at most {max(shares):.0%}"
        )
    return 0 if all(report.verdict == "pass" for report in reports) else 1


if __name__ == "__main__":
    raise SystemExit(main())
