"""Gives source lines to what a GPU found, by asking the same probes on the simulator."""

import dataclasses

from warpvet.folders import builds_extensions
from warpvet.options import Options, simulated_arch
from warpvet.programs import Program
from warpvet.protocol.channel import reader_for
from warpvet.protocol.messages import Sighting
from warpvet.report.lines import quote_lines
from warpvet.report.record import Report
from warpvet.request import CheckFolder, ask_judge
from warpvet.source import Source

# The simulator can trace these to an access, a store or an instruction. The most exact come first.
_KINDS = """out-of-bounds index-overflow unwritten lost-nan changed-input crash new-nonfinite wrong-inf wrong-value
    wrong-gradient""".split()
_MOST_SECONDS = 30.0


def add_source_lines(
    report: Report,
    problem: Program,
    kernel: Program,
    options: Options,
    shown: Source,
    time_limit: float,
    folder: CheckFolder,
    shares_reference: bool = False,
) -> None:
    wanted = [one for one in report.findings if one.severity == "fail" and one.kind in _KINDS and one.inputs]
    # An error of the GPU's surfaces at whichever call comes next, so the line of a crash says little.
    wanted = sorted(
        (one for one in wanted if not one.line or one.kind == "crash"), key=lambda one: _KINDS.index(one.kind)
    )
    sightings = {one.cause: reader_for(Sighting)({"kind": one.kind, "probe": one.probe}) for one in wanted}
    if not sightings or builds_extensions(kernel.code.source or ""):
        return
    found = ask_judge(
        problem,
        kernel,
        dataclasses.replace(options, device="sim", arch=simulated_arch(report.scope["arch"])),
        purpose="locate",
        sightings=list(sightings.values()),
        time_limit=min(time_limit, _MOST_SECONDS),
        shared_folder=folder,
        shares_reference=shares_reference,
    )
    faults = dict(zip(sightings, found.get("lines", ()), strict=False))
    for finding in report.findings:
        if fault := faults.get(finding.cause):
            line = fault["line"]
            finding.line, finding.file, finding.source_line = (
                line["number"] or None,
                line["file"] or None,
                line["text"] or None,
            )
            finding.notes.append(f"on the simulator: {fault['detail']}")
    quote_lines(report, shown)
