"""Judges each problem in a folder against itself. Any failure is a false rejection."""

import collections
from pathlib import Path

import sweep

import warpvet


def main() -> int:
    parser = sweep.parser(__doc__)
    parser.add_argument("problems", type=Path, nargs="+", help="problem files, or folders of them")
    arguments = parser.parse_args()
    paths = [path for given in arguments.problems for path in (sorted(given.rglob("*.py")) or [given])]
    sweep.start_workers(arguments)

    def judge(some: list[Path]) -> dict[Path, warpvet.Report]:
        return dict(
            zip(some, sweep.sweep([(path, path, {"allow": "no-kernel"}) for path in some], arguments), strict=True)
        )

    reports = judge(paths)
    crowded = [path for path, report in reports.items() if "GPU is full" in (report.reason or "")]
    if crowded:
        print(f"again, one at a time, the {len(crowded)} that found the GPU full")
        arguments.jobs = 1
        reports |= judge(crowded)

    varying = [report for report in reports.values() if "output is constant" not in (report.reason or "")]
    applied = sum(report.gates["CMP-03"]["probes"] > 0 for report in varying)
    for path, report in reports.items():
        if report.verdict != "pass" or not report.gates["CMP-03"]["probes"]:
            print(f"  {path}: {report.verdict}: {sweep.failures(report)}; CMP-03 {report.gates['CMP-03']['status']}")
    print(dict(collections.Counter(report.verdict for report in reports.values())))
    print(f"CMP-03 applies to {applied} of the {len(varying)} whose output is not constant")
    print(f"the stated size was run for {sum(report.scope['stated_size_run'] for report in varying)} of them")
    return 1 if any(report.verdict == "fail" for report in reports.values()) else 0


if __name__ == "__main__":
    raise SystemExit(main())
