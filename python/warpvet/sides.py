"""The problem or the kernel of a check, whether it came as source or as a callable."""

import dataclasses
from typing import NamedTuple

from warpvet.judge import judge
from warpvet.options import Options
from warpvet.programs import Program, program_of
from warpvet.protocol.messages import Question
from warpvet.report import Report
from warpvet.source import Source


class Definition(NamedTuple):
    file: str
    line: int
    source_line: str | None


@dataclasses.dataclass
class Side:
    program: Program
    # That of a callable has a name and no text.
    source: Source
    # Where a callable is defined.
    definition: Definition | None = None

    @classmethod
    def of(cls, source: Source) -> "Side":
        return cls(program_of(source), source)


def judge_sides(problem: Side, kernel: Side, options: Options, replay: Question | None = None) -> Report:
    """A callable has no file of its own to point at, so a finding with no line gets that of its definition."""
    report = judge(problem.program, kernel.program, options, kernel.source, replay)
    for finding in report.findings:
        if kernel.definition and not (finding.file and finding.line):
            finding.file, finding.line, finding.source_line = kernel.definition
    return report
