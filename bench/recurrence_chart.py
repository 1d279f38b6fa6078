"""Draws the times that `recurrence.py --json` wrote."""

import argparse
import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

NAMES = {
    "gdn2": "GDN-2",
    "kda": "KDA",
    "gla": "GLA",
    "gated_delta_rule": "Gated DeltaNet",
    "delta_rule": "DeltaNet",
    "simple_gla": "SSD",
    "linear_attn": "linear attention",
}
SHAPES = "8 x 4096", "1 x 32768"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    record = json.loads(arguments.figures.read_text())
    members = [member for member in NAMES if member in record["cases"]]
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    for axes, shape in zip(figure.subplots(1, len(SHAPES), sharey=True), SHAPES, strict=True):
        cases = [record["cases"][member] for member in members]
        ours, theirs = ([case[side][f"{shape}, ms"] for case in cases] for side in ("warpvet", "fla"))
        rows = range(len(members))
        axes.barh([row + 0.2 for row in rows], theirs, 0.38, color="#b4b9c0", label=f"fla {record['peers']['fla']}")
        bars = axes.barh([row - 0.2 for row in rows], ours, 0.38, color="#1f6fb2", label="warpvet")
        ratios = [f"{slow / fast:.1f}x" for slow, fast in zip(theirs, ours, strict=True)]
        axes.bar_label(bars, ratios, padding=3)
        axes.set(title=f"{shape} tokens", xlabel="ms", ylim=(len(members) - 0.4, -0.6))
        axes.set_yticks(rows, [NAMES[member] for member in members])
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False, loc="lower right", reverse=True)
    figure.suptitle(f"Forward with backward on an {record['gpu']}: 16 heads of 128, bf16")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(arguments.picture, metadata={"Date": None})


if __name__ == "__main__":
    main()
