"""KernelBench's format, which is also the judge's own. Either file may be a language model's whole answer."""

import dataclasses

from warpvet.formats.problem_format import Pair, ProblemFormat
from warpvet.source import Source, extract_code


def _convert(problem: Source, kernel: Source) -> Pair:
    return Pair(*(dataclasses.replace(source, text=extract_code(source.text)) for source in (problem, kernel)))


# It takes any text, so that the judge can say what a broken problem lacks.
KERNELBENCH = ProblemFormat(recognises=lambda problem: True, convert=_convert)
