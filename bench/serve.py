"""Sends `warpvet serve` 64 requests at once, and counts those lost. Then it times wrong kernels, one at a time.

python bench/serve.py [--requests N] [--singly N] [--samples N] [--untimed] [options of serve]

With `--samples` the requests are a trainer's batch: so many samples of one problem, and then of the next.
"""

import argparse
import asyncio
import collections
import itertools
import json
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import aiohttp

CASES = Path(__file__).parent.parent / "tests" / "cases"


async def evaluate(session: aiohttp.ClientSession, name: str, case: dict[str, Any], timed: bool = True) -> str:
    """As KernelGYM's client does: submit, ask for the status, and fetch the result."""
    reference, kernel = ((CASES / case[role]).read_text() for role in ("problem", "kernel"))
    # No two samples have one text.
    task = {"task_id": name, "reference_code": reference, "kernel_code": f"{kernel}# {name}\n"}
    settings = {"num_perf_trials": 10, "run_performance": timed}
    try:
        await (await session.post("/evaluate", json=task | settings)).read()
        status = await (await session.get(f"/status/{name}")).json()
        result = await (await session.get(f"/results/{name}")).json()
    except aiohttp.ClientError:
        return "lost"
    if (status["status"], result["task_id"]) != ("completed", name):
        return "lost"
    return "as labelled" if result["verdict"] == case["expect"] else f"{result['verdict']} against the label"


def in_groups(cases: list[dict[str, Any]], samples: int) -> list[dict[str, Any]]:
    problems = dict.fromkeys(case["problem"] for case in cases)
    groups = ([case for case in cases if case["problem"] == problem] for problem in problems)
    return [case for group in groups for case in itertools.islice(itertools.cycle(group), samples)]


async def measure(url: str, arguments: argparse.Namespace) -> int:
    cases = json.loads((CASES / "cases.json").read_text())
    batch = in_groups(cases, arguments.samples) if arguments.samples else cases
    requests, timed = arguments.requests or (len(batch) if arguments.samples else 64), not arguments.untimed
    settings: dict[str, Any] = {"connector": aiohttp.TCPConnector(limit=0), "timeout": aiohttp.ClientTimeout()}
    async with aiohttp.ClientSession(url, raise_for_status=True, **settings) as session:
        started, most = time.monotonic(), 0
        chosen = itertools.islice(itertools.cycle(batch), requests)
        crowd = asyncio.gather(*(evaluate(session, f"crowd-{n}", case, timed) for n, case in enumerate(chosen)))
        while not crowd.done():
            most = max(most, (await (await session.get("/health")).json())["queue_status"]["tasks"])
            await asyncio.wait([crowd], timeout=0.1)
        counts = collections.Counter(crowd.result())
        elapsed = time.monotonic() - started
        print(f"{requests} requests, {most} held at once, {counts['lost']} lost, in {elapsed:.0f} s")
        print(f"{60 * requests / elapsed:.0f} a minute")
        print(", ".join(f"{count} {words}" for words, count in counts.items()))
        seconds = []
        for number, case in enumerate([case for case in cases if case["expect"] == "fail"][: arguments.singly]):
            started = time.monotonic()
            await evaluate(session, f"alone-{number}", case)
            seconds.append(time.monotonic() - started)
        if seconds:
            print(f"{len(seconds)} wrong kernels, one at a time: median {statistics.median(seconds):.2f} s")
    return int(counts["lost"] > 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--requests", type=int)
    parser.add_argument("--samples", type=int)
    parser.add_argument("--untimed", action="store_true", help="ask for no timing of the kernels that pass")
    parser.add_argument("--singly", type=int, default=26)
    arguments, options = parser.parse_known_args()
    command = [sys.executable, "-m", "warpvet", "serve", "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            print(line := server.stdout.readline(), end="")
            url = re.search(r"http://\S+", line)
            return asyncio.run(measure(url[0], arguments)) if url else 2
        finally:
            server.terminate()


if __name__ == "__main__":
    sys.exit(main())
