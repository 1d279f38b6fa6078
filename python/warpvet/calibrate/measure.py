"""Reads each gate's error, as a multiple of a right run's, off every specimen."""

import concurrent.futures
import dataclasses
from collections.abc import Sequence

from tqdm import tqdm

from warpvet import _native
from warpvet.calibrate.specimens import FAULTS, INJECTED, OPERATORS, Operator
from warpvet.options import Options
from warpvet.programs import program_of
from warpvet.request import ask_judge
from warpvet.scheduling.capacity import default_jobs
from warpvet.source import Source

THRESHOLD = _native.ALLOWED_MULTIPLE


@dataclasses.dataclass
class Reading:
    """Of one gate. Each figure is the largest over its probes, which is what it judges by."""

    gate: str
    # By operator, and then by the error that was injected; 0 is the right kernel.
    multiples: dict[str, dict[float, float]]
    fault: float

    @property
    def noise(self) -> float:
        return max(by_error[0] for by_error in self.multiples.values())

    @property
    def least_seen(self) -> float | None:
        """The least injected error from which on every operator is over the threshold."""
        seen = None
        for error in sorted({error for one in self.multiples.values() for error in one}, reverse=True):
            if any(by_error.get(error, 0) <= THRESHOLD for by_error in self.multiples.values()):
                break
            seen = error
        return seen

    @property
    def separates(self) -> bool:
        return self.noise <= THRESHOLD < self.fault


def measure(
    options: Options,
    gates: Sequence[str] = tuple(FAULTS),
    operators: Sequence[Operator] = OPERATORS,
    errors: Sequence[float] = INJECTED,
) -> tuple[list[Reading], str]:
    """Also returns the device's name."""
    # A kind that fails would be shrunk, and would end its gate early.
    lenient = dataclasses.replace(options, allow=[kind["name"] for kind in _native.kinds()])
    devices = set()

    def read(operator: Operator, kernel: str, gates: Sequence[str]) -> dict[str, float]:
        openings = [program_of(Source("", text)) for text in (operator.problem(), kernel)]
        found = ask_judge(openings[0], openings[1], dataclasses.replace(lenient, gates=gates), thorough=True)
        if not found["multiples"] or any(gate["status"] == "error" for gate in found["gates"].values()):
            raise RuntimeError(f"{operator.name}: {found['reason']}")
        devices.add(found["scope"]["device_name"])
        return dict(found["multiples"])

    threads = concurrent.futures.ThreadPoolExecutor(default_jobs())
    try:
        injected = {
            (operator.name, error): threads.submit(read, operator, operator.kernel(error=error), gates)
            for operator in operators
            for error in (0, *errors)
        }
        faults = {gate: threads.submit(read, FAULTS[gate].operator, FAULTS[gate].kernel(), [gate]) for gate in gates}
        for check in tqdm([*injected.values(), *faults.values()], "calibrating", disable=None, leave=False):
            check.result()
    finally:
        threads.shutdown(cancel_futures=True)
    readings = [Reading(gate, {}, faults[gate].result()[gate]) for gate in gates]
    for reading in readings:
        for (name, error), check in injected.items():
            if reading.gate in check.result():
                reading.multiples.setdefault(name, {})[error] = check.result()[reading.gate]
    return readings, devices.pop()
