"""Verdicts and speed over tests/cases. Every check has an empty Triton cache of its own."""

import json
from pathlib import Path
from typing import Any

import sweep

import warpvet

CASES = Path(__file__).parent.parent / "tests" / "cases"


def is_right(case: dict[str, Any], report: warpvet.Report) -> bool:
    failed = {name for name, gate in report.gates.items() if gate["status"] == "fail"}
    return bool(report.verdict == case["expect"] and (report.verdict == "pass" or failed & set(case["gates"])))


def main() -> int:
    parser = sweep.parser(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    cases = json.loads((CASES / "cases.json").read_text())
    pairs = [(CASES / case["problem"], CASES / case["kernel"]) for case in cases]
    sweep.start_workers(arguments)
    runs = [(*pair, {"seed": seed}) for seed in range(arguments.seeds) for pair in pairs]
    reports = sweep.sweep(runs, arguments)
    mistakes = 0
    for seed in range(arguments.seeds):
        judged = list(zip(cases, (report for report in reports if report.seed == seed), strict=True))
        for expect, outcome in (("fail", "faults found by a listed gate"), ("pass", "right kernels pass")):
            right = [is_right(case, report) for case, report in judged if case["expect"] == expect]
            print(f"  seed {seed}: {sum(right)} of {len(right)} {outcome}")
        print(f"  the stock test passes {sum(report.stock == 'pass' for _, report in judged)} of {len(judged)}")
        for case, report in judged:
            if not is_right(case, report):
                mistakes += 1
                print(f"  WRONG {case['kernel']}: {report.verdict}: {sweep.failures(report)}")
    return 1 if mistakes else 0


if __name__ == "__main__":
    raise SystemExit(main())
