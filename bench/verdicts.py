"""Judges many kernels at once, and keeps each verdict in a ledger as it comes."""

import argparse
import concurrent.futures
import dataclasses
import hashlib
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ledger import Ledger, Record

import warpvet
from warpvet.options import Options
from warpvet.programs import program_of
from warpvet.report.record import make_report
from warpvet.request import ask_judge
from warpvet.source import Source


@dataclasses.dataclass(frozen=True)
class Pair:
    name: str
    problem: str
    kernel: str
    options: dict[str, Any] = dataclasses.field(default_factory=dict)


def add_flags(parser: argparse.ArgumentParser, results: str) -> None:
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="items at a time")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--arch", help="to simulate")
    parser.add_argument("--seed", type=int, default=0, help="of the checks, and of their order")
    parser.add_argument("--results", type=Path, default=Path("build") / results, help="a run resumes from this file")
    parser.add_argument("--only", default="", help="a regular expression for the names to judge")
    parser.add_argument("--sample", type=int, help="judge only so many, drawn by the seed")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no check after so long")
    parser.add_argument("--limit", type=float, default=300, help="end a check after so many seconds")
    parser.add_argument("--again", action="store_true", help="judge again those that went wrong")


class Verdicts:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        self._ledger = Ledger(arguments.results)
        self._deadline = time.monotonic() + arguments.seconds

    def _options(self, pair: Pair) -> dict[str, Any]:
        return {name: getattr(self._arguments, name) for name in ("device", "arch", "seed")} | pair.options

    def _key(self, pair: Pair) -> str:
        return hashlib.sha256(repr([pair.problem, pair.kernel, self._options(pair)]).encode()).hexdigest()[:12]

    def of(self, pair: Pair) -> Record | None:
        """None if it has not been judged as it is now, with these options."""
        record = self._ledger.records.get(pair.name)
        return record if record and record["key"] == self._key(pair) else None

    def unsettled(self, right: Sequence[Pair]) -> list[Pair]:
        """Those of some right kernels that are to be judged: the new ones, and with --again all that did not pass."""
        again = self._arguments.again
        return [pair for pair in right if not (old := self.of(pair)) or (again and old["verdict"] != "pass")]

    def _check(self, pair: Pair) -> Record | None:
        if (started := time.monotonic()) > self._deadline:
            return None
        head = {"name": pair.name, "key": self._key(pair)}
        options, kernel = Options.of(self._options(pair)), Source(pair.name, pair.kernel)
        # This is `warpvet.check`, less the replay on the simulator that gives a GPU's findings their lines.
        try:
            programs = program_of(Source("problem", pair.problem)), program_of(kernel)
            found = ask_judge(*programs, options, time_limit=self._arguments.limit)
        except warpvet.UsageError as error:
            nothing = dict.fromkeys(["stock", "holds", "hindrance", "device"]) | {"seconds": 0, "text": str(error)}
            return head | nothing | {"verdict": "inconclusive", "reason": str(error), "findings": []}
        report = make_report(found, kernel, options.seed, options.profile, time.monotonic() - started)
        kept = {name: getattr(report, name) for name in ("verdict", "reason", "stock", "holds", "hindrance", "seconds")}
        findings = sorted({(one.severity, one.gate, one.kind) for one in report.findings})
        return head | kept | {"device": report.scope["device_name"], "findings": findings, "text": str(report)}

    def judge(self, pairs: Sequence[Pair]) -> None:
        """A check that others may have starved of memory is made again, alone."""
        starved = []
        with concurrent.futures.ThreadPoolExecutor(self._arguments.jobs) as pool:
            futures = {pool.submit(self._check, pair): pair for pair in pairs}
            for future in concurrent.futures.as_completed(futures):
                if (record := future.result()) and record["hindrance"] in ("shortage", "no-worker"):
                    starved.append(futures[future])
                elif record:
                    self._ledger.add(record)
        for record in filter(None, map(self._check, starved)):
            self._ledger.add(record)


def failures_of(record: Record) -> str:
    found = [f"{gate} {kind}" for severity, gate, kind in record["findings"] if severity == "fail"]
    return ", ".join(found) or record["reason"] or "no failure"
