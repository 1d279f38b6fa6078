"""The formats of GPU MODE, FlashInfer-Bench with SOL-ExecBench, and Sakana. Their readers are in tasks/.

Those are imported only when they are needed, since their libraries take longer to import than the rest of a command.
"""

import importlib
from collections.abc import Callable

from warpvet.formats.kernelbench import KERNELBENCH
from warpvet.formats.problem_format import Pair, ProblemFormat
from warpvet.formats.tasks import recognising
from warpvet.source import Source


def _with_solution(problem: Source, kernel: Source) -> Pair:
    from warpvet.formats.tasks.solutions import wrap_solution

    return Pair(problem, wrap_solution(problem, kernel))


def _read_by(reader: str) -> Callable[[Source, Source], Pair]:
    def convert(problem: Source, kernel: Source) -> Pair:
        from warpvet.formats.tasks.writing import write_problem

        task = importlib.import_module(f"warpvet.formats.tasks.{reader}").read_task(problem)
        return _with_solution(write_problem(task, problem), kernel)

    return convert


def _convert_sakana(problem: Source, kernel: Source) -> Pair:
    # A task of Sakana's first archive is a problem of KernelBench's too, and may be paired with a kernel for that.
    is_plain = recognising.defines(problem.text, "get_init_inputs") and "class Model" in kernel.text
    return KERNELBENCH.convert(problem, kernel) if is_plain else _read_by("sakana")(problem, kernel)


# An audit and a replay file hold a task as its reader wrote it out.
WRITTEN_TASK = ProblemFormat(recognising.is_written, _with_solution)
FLASHINFER = ProblemFormat(recognising.is_json, _read_by("flashinfer"))
GPU_MODE = ProblemFormat(recognising.is_gpu_mode, _read_by("gpu_mode"))
SAKANA = ProblemFormat(recognising.is_sakana, _convert_sakana)
