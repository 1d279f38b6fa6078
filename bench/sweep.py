"""Judges many pairs at once, for the benchmarks beside this file."""

import argparse
import concurrent.futures
import json
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import warpvet
from warpvet import formats
from warpvet.judge import judge_sources
from warpvet.options import Options
from warpvet.scheduling.capacity import default_jobs, find_gpus
from warpvet.source import read_text

# A problem, a kernel, and the options of their check.
Run = tuple[Path, Path, dict[str, Any]]

_TRIVIAL = """import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return x + 1
def get_inputs():
    return [torch.rand(4)]
"""


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--jobs", type=int, default=default_jobs(on_gpu=bool(find_gpus())), help="checks at a time")
    made.add_argument("--device", default="auto")
    made.add_argument("--arch", help="to simulate")
    made.add_argument("--reports", type=Path, help="append every report to this file, as JSON lines")
    return made


def start_workers(arguments: argparse.Namespace) -> None:
    """Importing PyTorch is paid once in a process, so it is timed apart."""
    started = time.monotonic()
    report = warpvet.check(_TRIVIAL, _TRIVIAL, device=arguments.device, arch=arguments.arch, gates="RES-01")
    print(f"{report.scope['device_name']}; guards {report.scope['guards']}; start {time.monotonic() - started:.1f} s")


def sweep(runs: Sequence[Run], arguments: argparse.Namespace, shares: bool = False) -> list[warpvet.Report]:
    """With `shares`, the checks of a problem share its reference, as an audit's do."""

    def judge(run: Run) -> warpvet.Report:
        problem, kernel, options = run
        place = {"device": options.get("device") or arguments.device, "arch": arguments.arch}
        pair = formats.convert(formats.read_problem(problem), read_text(kernel, "kernel"))
        report = judge_sources(pair.problem, pair.kernel, Options.of(options | place), shares_reference=shares)
        if arguments.reports:
            with open(arguments.reports, "ab", buffering=0) as file:
                file.write(json.dumps(report.to_dict()).encode() + b"\n")
        return report

    started = time.monotonic()
    with concurrent.futures.ThreadPoolExecutor(arguments.jobs) as pool:
        reports = list(pool.map(judge, runs))
    elapsed = time.monotonic() - started
    median = statistics.median(report.seconds for report in reports)
    print(f"{len(runs)} checks in {elapsed:.1f} s with {arguments.jobs} jobs: ", end="")
    print(f"{60 * len(runs) / elapsed:.0f} a minute, median {median:.1f} s")
    return reports


def failures(report: warpvet.Report) -> str:
    found = sorted({f"{one.gate} {one.kind}" for one in report.findings if one.severity == "fail"})
    return ", ".join(found) or report.reason or "no failure"
