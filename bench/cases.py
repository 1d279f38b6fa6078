"""Verdicts and speed over tests/cases or tests/field. Every check has an empty Triton cache of its own."""

import json
from pathlib import Path
from typing import Any

import sweep

import warpvet

TESTS = Path(__file__).parent.parent / "tests"


def has_its_label(case: dict[str, Any], report: warpvet.Report) -> bool:
    """`report` expects one of `kinds` at either severity. Kinds in `without` must not be found at all."""
    kinds = {finding.kind for finding in report.findings}
    failed = {name for name, gate in report.gates.items() if gate["status"] == "fail"}
    expected = {
        "pass": report.verdict == "pass",
        "fail": report.verdict == "fail" and bool(failed & set(case.get("gates") or failed)),
        "not fail": report.verdict != "fail",
        "report": not kinds.isdisjoint(case.get("kinds", ())),
    }
    return expected[case["expect"]] and kinds.isdisjoint(case.get("without", ()))


def main() -> int:
    parser = sweep.parser(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", choices=["cases", "field"], default="cases")
    arguments = parser.parse_args()
    folder = TESTS / arguments.set
    cases = sorted(json.loads((folder / "cases.json").read_text()), key=lambda case: case["problem"])
    sweep.start_workers(arguments)
    runs = [
        (folder / case["problem"], folder / case["kernel"], {"seed": seed, "device": case.get("device")})
        for seed in range(arguments.seeds)
        for case in cases
    ]
    reports = sweep.sweep(runs, arguments, shares=True)
    mistakes = 0
    for seed in range(arguments.seeds):
        judged = list(zip(cases, (report for report in reports if report.seed == seed), strict=True))
        for expect in dict.fromkeys(case["expect"] for case in cases):
            right = [has_its_label(case, report) for case, report in judged if case["expect"] == expect]
            print(f"  seed {seed}: {sum(right)} of {len(right)} get the label '{expect}'")
        print(f"  the stock test passes {sum(report.stock == 'pass' for _, report in judged)} of {len(judged)}")
        for case, report in judged:
            if not has_its_label(case, report):
                mistakes += 1
                print(f"  WRONG {case['kernel']}: {report.verdict}: {sweep.failures(report)}")
    return 1 if mistakes else 0


if __name__ == "__main__":
    raise SystemExit(main())
