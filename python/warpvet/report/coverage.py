"""Says in a note what a pass did not cover."""

import itertools
import os
from typing import Any

_GAPS = {
    "line": "no probe reached {}",
    "mask": "no probe made the mask false at {}",
    "branch": "the branch went only one way at {}",
}
_MOST_SPANS = 8


def describe_coverage(coverage: dict[str, Any] | None) -> list[str]:
    if coverage is None:
        return []
    if not coverage["gaps"]:
        return [f"probes reached all {coverage['lines']} lines that were watched"]
    notes = []
    for kind, words in _GAPS.items():
        gaps = (gap for gap in coverage["gaps"] if gap["kind"] == kind)
        for file, group in itertools.groupby(gaps, key=lambda gap: gap["file"]):
            place = _describe_lines([gap["line"] for gap in group])
            notes.append(words.format(f"{place} of {os.path.basename(file)}" if file else place))
    return notes


def _describe_lines(lines: list[int]) -> str:
    runs = [[line for _, line in run] for _, run in itertools.groupby(enumerate(lines), lambda one: one[1] - one[0])]
    spans = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    more = " and more" * (len(spans) > _MOST_SPANS)
    return f"line{'s' * (len(lines) > 1)} {', '.join(spans[:_MOST_SPANS])}{more}"
