"""An audit's figures, or a sample of its kernels, for a terminal."""

import collections
from typing import Any

from warpvet.audit.database import read_texts
from warpvet.audit.reports.entries import Audit
from warpvet.audit.reports.profiles import GATES
from warpvet.audit.reports.sample import Drawn
from warpvet.audit.settings import describe_settings
from warpvet.report.escape import escape
from warpvet.report.text import render_text
from warpvet.report.unreached import describe_unreached

FUNNEL = {
    "rows": "rows",
    "readable": "readable",
    "accepted": "accepted before",
    "judged": "with a verdict",
    "passed": "pass",
}
HEADLINES = {
    "broken": "break a contract",
    "floor": "break a tolerance-free one",
    "floor_without_exc_01": "the same, without EXC-01",
}
_MOST_REASONS = 10


def render_figures(figures: dict[str, Any]) -> str:
    profiles = list(figures["profiles"].values())
    own = profiles[0]
    stock = [(theirs, ours) for theirs in ("pass", "fail") for ours in ("pass", "fail")]
    classes = [name for name in own["classes"] if any(one["classes"][name]["broken"]["of"] for one in profiles)]
    sections = {
        "Verdicts": {name: [str(one["verdicts"][name]) for one in profiles] for name in own["verdicts"]},
        "Funnel": {label: [str(one["funnel"][name]) for one in profiles] for name, label in FUNNEL.items()},
        "Of those accepted, with a verdict": {
            label: [_show(one[name]) for one in profiles] for name, label in HEADLINES.items()
        },
        "Of those, hold a level": {
            level: [_show(rate), *[_show(None)] * len(profiles[1:])]
            for level, rate in (figures["levels"] or {}).items()
        },
        "Fail a gate, where it applied": {
            f"{gate} {GATES[gate]['title']}": [_show(one["gates"].get(gate)) for one in profiles]
            for gate in own["gates"]
        },
        "Break a contract, by operator": {
            name: [_show(one["classes"][name]["broken"]) for one in profiles] for name in classes
        },
        "Against the stock test": {
            f"stock {theirs}, warpvet {ours}": [str(one["stock"][theirs][ours]) for one in profiles]
            for theirs, ours in stock
        },
    }
    table = []
    for title, rows in sections.items():
        if rows:
            table += [[""] * (1 + len(profiles)), [title, *figures["profiles"]]]
            table += [[f"  {label}", *cells] for label, cells in rows.items()]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    if figures["fast_p"]:
        lines += ["", "   ".join(f"fast_{p} {share:.1%}" for p, share in figures["fast_p"].items())]
    reasons = [(row["id"], row["reason"]) for row in figures["inconclusive"]]
    late = [(row["id"], describe_unreached(row["unreached"])) for row in figures["out_of_time"]]
    lines += [*_grouped("Inconclusive", reasons), *_grouped("Time ran out before these had finished", late)]
    return "\n".join(
        [summary(figures), describe_settings(figures["settings"]), *lines, "", "Brackets hold 95% intervals."]
    )


def summary(figures: dict[str, Any]) -> str:
    late = f"; {len(figures['out_of_time'])} ran out of time" if figures["out_of_time"] else ""
    pending = f"; {figures['pending']} more are not judged yet" if figures["pending"] else ""
    counts = f"{figures['total']} rows, {figures['distinct']} distinct kernels, {figures['disputed']} disputed"
    return counts + late + pending


def _show(rate: dict[str, Any] | None) -> str:
    if rate is None or not rate["of"]:
        return "     -"
    return f"{rate['rate']:6.1%} [{100 * rate['low']:.1f}, {100 * rate['high']:.1f}] {rate['count']}/{rate['of']}"


def _grouped(title: str, reasons: list[tuple[str, str]]) -> list[str]:
    """`reasons` holds the id and the words of each row."""
    rows = collections.defaultdict(list)
    for name, reason in reasons:
        rows[reason].append(name)
    commonest = sorted(rows.items(), key=lambda item: -len(item[1]))
    lines = [
        escape(f"  {ids[0]}{f' and {len(ids) - 1} more' if ids[1:] else ''}: {reason}")
        for reason, ids in commonest[:_MOST_REASONS]
    ]
    if len(rows) > _MOST_REASONS:
        lines.append(f"  and {len(rows) - _MOST_REASONS} other reasons, which the other formats list")
    return ["", title, *lines] if lines else []


def render_sample(audit: Audit, sample: list[Drawn]) -> str:
    lines = []
    for number, (entry, stratum, size) in enumerate(sample, start=1):
        assert entry.pair is not None
        place = f"{entry.operator_class}; stratum {stratum}, of {size}"
        lines += [escape(f"=== {number} of {len(sample)}: {entry.id} ({place})"), ""]
        lines += [render_text(audit.report_of(entry)), ""]
        for role, text in zip(("problem", "kernel"), read_texts(audit.database, entry.pair), strict=True):
            numbered = enumerate(text.rstrip().split("\n"), start=1)
            lines += [f"{role}:", *(f"{at:5} | {escape(line.expandtabs(4))}".rstrip() for at, line in numbered), ""]
    return "\n".join(lines).rstrip() or "no kernel is disputed"
