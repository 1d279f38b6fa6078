"""What the agent can ask. It chooses only the kernel: all else is settled, and read, before it can speak."""

import collections
import dataclasses
import itertools
import os
import threading
from pathlib import Path

from warpvet import formats
from warpvet._native import UsageError
from warpvet.contract import declared_in
from warpvet.judge import judge_sources
from warpvet.options import Options
from warpvet.protocol.messages import Question
from warpvet.replays.files import can_be_replayed, question_of
from warpvet.report import Report
from warpvet.source import Source, read_text

_MOST_FAILURES = 4096


class Tools:
    def __init__(self, problems: list[Path], kernels: Path | None, options: Options) -> None:
        self.problems = {path.stem: read_text(path, "problem") for path in problems}
        if len(self.problems) < len(problems):
            raise UsageError("two problems have the same name, by which the agent would ask for them")
        for problem in self.problems.values():
            # A malformed contract is for the operator to hear of, now.
            declared_in(formats.convert(problem, Source("", "")).problem.text)
        if kernels is not None and not kernels.is_dir():
            raise UsageError(f"--kernels takes a folder, not {kernels}")
        self.kernels = kernels and kernels.resolve()
        self._options = options
        # Failing probes stay in memory, since the agent could edit a replay file.
        self._failures: collections.OrderedDict[str, tuple[Source, Question]] = collections.OrderedDict()
        self._numbers = itertools.count(1)
        # Two checks at once could run each other short of memory, or spoil a timing.
        self._turn = threading.Lock()

    def check(self, kernel: str, problem: str | None) -> str:
        if problem is None and len(self.problems) == 1:
            (problem,) = self.problems
        if problem not in self.problems:
            raise UsageError(f"name one of the problems: {', '.join(self.problems)}")
        return self._judge(self.problems[problem], kernel, self._options, None)

    def replay(self, failure: str, kernel: str) -> str:
        if (known := self._failures.get(failure)) is None:
            raise UsageError(f"there is no failure {failure!r:.60}; check names each on a line `warpvet replay NAME`")
        text = self._judge(known[0], kernel, dataclasses.replace(self._options, time=0), known[1])
        return f"{text}\nThis asked one input. Only check gives a verdict on the kernel."

    def _judge(self, problem: Source, kernel: str, options: Options, question: Question | None) -> str:
        pair = formats.convert(problem, self._read(kernel))
        with self._turn:
            report = judge_sources(pair.problem, pair.kernel, options, replay=question)
            if question is None:
                self._keep_failures(report, problem)
        for finding in report.findings:
            # The contract is not the agent's to change.
            finding.lifted_by = None
        return str(report)

    def _read(self, kernel: str) -> Source:
        """It is given no folder, so its choice of a file shows the workers nothing beside that file."""
        if "\n" in kernel:
            return read_text(kernel, "kernel")
        if self.kernels is None:
            raise UsageError(
                "give the kernel's whole source: this server was started without --kernels, and reads no file"
            )
        path = Path(os.path.realpath(self.kernels / kernel.replace("\0", "")))
        if not path.is_relative_to(self.kernels) or path.suffix != ".py" or not os.path.isfile(path):
            raise UsageError(f"give the kernel's whole source, or the path of a .py file under {self.kernels}")
        return Source(kernel, read_text(path, "kernel").text)

    def _keep_failures(self, report: Report, problem: Source) -> None:
        names: dict[int, str] = {}
        for finding in filter(can_be_replayed, report.findings):
            if finding.cause not in names:
                name = names[finding.cause] = f"{finding.kind}-{next(self._numbers)}"
                self._failures[name] = problem, question_of(finding.gate, finding.probe)
            finding.replay = names[finding.cause]
        while len(self._failures) > _MOST_FAILURES:
            self._failures.popitem(last=False)
