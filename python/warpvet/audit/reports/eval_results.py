"""An audit in KernelBench's terms: its eval_results.json, and fast_p."""

import json
from typing import Any

from warpvet._native import UsageError
from warpvet.audit.reports.entries import Audit
from warpvet.compat.kernelbench import KernelExecResult, is_correct_in_kernelbench, result_of
from warpvet.formats.corpora.run_folder import KERNEL_NAME

_THRESHOLDS = (0, 0.5, 0.8, 1, 1.5, 2)


def render_eval_results(audit: Audit) -> str:
    named = [(entry, match) for entry in audit.entries if (match := KERNEL_NAME.fullmatch(entry.id.split("/")[-1]))]
    if not named:
        raise UsageError("eval_results.json needs ids such as level_1_problem_2_sample_0_kernel.py, and none is one")
    runs = sorted({f"{entry.id.rpartition('/')[0]} level {int(match[1])}".strip() for entry, match in named})
    if len(runs) > 1:
        raise UsageError(f"eval_results.json holds one level of one run, and this audit has {runs[0]} and {runs[1]}")
    if pending := sum(entry.reading.own.verdict == "pending" for entry, _ in named):
        raise UsageError(f"{pending} kernel(s) are not judged yet; run the audit again first")
    problems: dict[str, list[dict[str, Any]]] = {}
    for entry, match in sorted(named, key=lambda one: (int(one[1][2]), int(one[1][3]))):
        unread = KernelExecResult(metadata={"other_error": entry.reason})
        result = unread if entry.pair is None else result_of(audit.report_of(entry))
        problems.setdefault(str(int(match[2])), []).append({"sample_id": int(match[3])} | result.model_dump())
    return json.dumps(problems, indent=2)


def fast_p(audit: Audit) -> dict[str, float] | None:
    """The share of recorded rows that are right and over p times faster. None unless the audit was timed."""
    recorded = [entry for entry in audit.entries if entry.reading.own.verdict != "pending"]
    if not audit.settings.get("time") or not recorded:
        return None
    # A stored report may have neither constant_problem nor stock_strict.
    query = """SELECT pair, json_extract(report, '$.timing.speedup'), verdict,
                      coalesce(json_extract(report, '$.constant_problem'), 0), stock,
                      coalesce(json_extract(report, '$.stock_strict'), 'skip')
               FROM results WHERE verdict != 'fail'"""
    results = audit.database.execute(query)
    speedups = {pair: speedup for pair, speedup, *facts in results if is_correct_in_kernelbench(*facts)}
    right = [speedups[entry.pair] for entry in recorded if entry.pair in speedups]
    return {f"{p:g}": sum(p == 0 or (speedup or 0) > p for speedup in right) / len(recorded) for p in _THRESHOLDS}
