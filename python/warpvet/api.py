import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from warpvet import formats
from warpvet._native import UsageError
from warpvet.contract import with_project
from warpvet.folders import REPLAY_FOLDER
from warpvet.judge import judge_sources
from warpvet.options import Options
from warpvet.replays.files import Replay, add_replays, read_replay
from warpvet.report import Report
from warpvet.sides import Side, judge_sides
from warpvet.source import Source, read_text
from warpvet.testing.default_device import with_default_device
from warpvet.testing.definitions import name_and_definition
from warpvet.testing.errors import ConformanceError

if TYPE_CHECKING:
    import torch

_Path = str | os.PathLike[str]


def check(problem: _Path, kernel: _Path, *, case: int | None = None, **options: Any) -> Report:
    """Holds a kernel to the contracts of a problem. Each is a path, or source text.

    The options are those of `warpvet check`: device, arch, profile, allow, deny, gates, seed, timeout, time_limit,
    memory, max_size, time, fail_fast, pass_env and allow_read; and level, with the other words of a contract.
    `case` chooses among those that a benchmark's task lists.
    A wrong kernel is a Report; a missing file or a bad option raises UsageError. Threads may call it at once.
    """
    settings = Options.of(with_project(with_default_device(options)))
    pair = formats.convert(formats.read_problem(problem, case), read_text(kernel, "kernel"))
    return judge_sources(pair.problem, pair.kernel, settings)


def assert_conforms(
    candidate: Callable[..., Any], reference: Callable[..., Any], example_inputs: Any, **options: Any
) -> Report:
    """Raises ConformanceError, an AssertionError, unless `candidate` passes as a replacement for `reference`.

    Each is a function or a module, and is copied into a worker. `example_inputs` is a tensor, or a list or tuple of
    arguments. The options are those of `check`; the device is by default the examples' own. A failure leaves replay
    files under `.warpvet/`.
    """
    __tracebackhide__ = True
    from warpvet.testing import pickling

    for role, given in (("candidate", candidate), ("reference", reference)):
        if not callable(given):
            raise UsageError(f"the {role} must be callable, not {type(given).__name__}")
    arguments = list(example_inputs) if isinstance(example_inputs, list | tuple) else [example_inputs]
    own_device = {"device": "sim" if options.get("arch") else pickling.device_of(arguments)}
    settings = Options.of(with_project(own_device | with_default_device(options)))
    program = pickling.program_of({"callable": reference, "examples": pickling.on_host(arguments)}, "reference")
    problem, kernel = Side(program, Source("reference", "")), _side_of_callable(candidate)
    report = judge_sides(problem, kernel, settings)
    if report.verdict != "pass":
        # A test may have left the folder in which its runner was started.
        add_replays(report, problem, kernel, settings, REPLAY_FOLDER.absolute())
        raise ConformanceError(report)
    return report


def replay(file: _Path, kernel: _Path | Callable[..., Any] | None = None, **options: Any) -> Report:
    """Asks the probe of a replay file again, under the file's own options and contract unless others are given.

    `kernel` takes the place of the stored one. It is a path, source text, a function or a module.
    """
    return _read_replay(file, kernel, options).judge()


def replay_tensors(
    file: _Path, kernel: _Path | Callable[..., Any] | None = None, **options: Any
) -> dict[str, dict[str, "torch.Tensor"]]:
    """Takes what `replay` does. Gives the probe's tensors by their labels, under `inputs`, `reference` and `kernel`."""
    return _read_replay(file, kernel, options).tensors()


def _read_replay(file: _Path, kernel: _Path | Callable[..., Any] | None, options: dict[str, Any]) -> Replay:
    side = None
    if kernel is not None:
        side = _side_of_callable(kernel) if callable(kernel) else Side.of(read_text(kernel, "kernel"))
    return read_replay(file, with_default_device(options), side)


def _side_of_callable(candidate: Callable[..., Any]) -> Side:
    from warpvet.testing import pickling  # It imports PyTorch.

    name, definition = name_and_definition(candidate)
    return Side(pickling.program_of({"callable": candidate}, "candidate"), Source(name, ""), definition)
