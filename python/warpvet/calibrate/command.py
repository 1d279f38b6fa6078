"""`warpvet calibrate`, from its options to its table."""

import dataclasses
import os
from pathlib import Path

from warpvet._native import UsageError
from warpvet.calibrate.measure import THRESHOLD, Reading, measure
from warpvet.calibrate.specimens import FAULTS
from warpvet.options import Options
from warpvet.scheduling.capacity import find_gpus


def calibrate(options: Options, plot: Path) -> tuple[str, int]:
    if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UsageError(f"the plot's name must end in .png, .svg or .pdf, and {plot} does not")
    if plot.is_dir() or not os.access(plot.absolute().parent, os.W_OK):
        raise UsageError(f"cannot write the plot to {plot}")
    if options.device == "sim":
        raise UsageError("the calibration's kernels are plain PyTorch, so give --device cpu and not sim")
    if options.device == "auto":
        options = dataclasses.replace(options, device="cuda" if find_gpus() else "cpu")
    readings, device = measure(options)
    setting = f"{device}, seed {options.seed}"

    from warpvet.calibrate.plot import draw

    draw(readings, f"Noise, threshold and error of each gate with a tolerance ({setting})", plot)
    failed = [reading.gate for reading in readings if not reading.separates]
    ending = f"FAILED  {', '.join(failed)} cannot tell noise from error" if failed else "PASSED"
    return f"{tabulate(readings)}\n\n{ending}  ({setting}; the plot is {plot})", int(bool(failed))


def tabulate(readings: list[Reading]) -> str:
    lines = [f"{'gate':8}{'noise':>7}{'threshold':>11}{'real fault':>12}{'least error seen':>18}  the fault"]
    for one in readings:
        seen = "none" if one.least_seen is None else f"{one.least_seen:.0e}"
        figures = f"{one.noise:7.2g}{THRESHOLD:11g}{one.fault:12.3g}{seen:>18}"
        lines.append(f"{one.gate:8}{figures}  {FAULTS[one.gate].description}")
    return "\n".join(lines)
