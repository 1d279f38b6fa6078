"""One panel for each gate: noise, the injected errors, the threshold and a real fault."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from warpvet.calibrate.measure import THRESHOLD, Reading
from warpvet.calibrate.specimens import FAULTS

_COLOURS = ("#0072b2", "#009e73", "#e69f00", "#8e6bb8")
_LOWEST, _HIGHEST = 0.05, 1e11


def draw(readings: list[Reading], title: str, path: Path) -> None:
    columns = min(4, len(readings))
    figure = Figure(figsize=(max(7, 3.1 * columns), 0.8 + 3 * -(-len(readings) // columns)), layout="constrained")
    panels = figure.subplots(-(-len(readings) // columns), columns, sharex=True, sharey=True, squeeze=False)
    for panel, reading in zip(panels.flat, readings, strict=False):
        panel.axhspan(_LOWEST, reading.noise, color="0.87", label="noise of the right kernels")
        panel.axhline(THRESHOLD, color="black", linestyle="--", linewidth=1, label=f"threshold, {THRESHOLD:g}")
        fault = min(reading.fault, _HIGHEST / 8)
        panel.axhline(fault, color="#d5004f", linewidth=1.4, label="a real fault")
        words = FAULTS[reading.gate].description + (", off the scale" if fault < reading.fault else "")
        place = panel.get_yaxis_transform()
        panel.text(0.02, 1.2 * fault, words, transform=place, color="#d5004f", fontsize=9, va="bottom")
        for colour, (name, by_error) in zip(_COLOURS, reading.multiples.items(), strict=False):
            errors = [error for error in by_error if error]
            panel.plot(errors, [by_error[error] for error in errors], "o-", color=colour, markersize=3.5, label=name)
        panel.set(title=reading.gate, xscale="log", yscale="log", ylim=(_LOWEST, _HIGHEST))
        panel.minorticks_off()
    figure.suptitle(title)
    figure.supylabel("error, as a multiple of a right run's", fontsize=10)
    for panel in panels[-1]:
        panel.set_xlabel("injected relative error")
    figure.legend(
        *panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2 * columns, frameon=False
    )
    # Text stays text, and the same readings give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "warpvet"}):
        figure.savefig(path, dpi=110, metadata={"Date": None} if path.suffix.lower() == ".svg" else None)
