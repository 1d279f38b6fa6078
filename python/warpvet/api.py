import os
from collections.abc import Callable
from typing import Any

from warpvet import formats
from warpvet._native import UsageError
from warpvet.judge import judge, judge_sources
from warpvet.options import Options
from warpvet.report import Report
from warpvet.source import Source, read_text
from warpvet.testing.default_device import with_default_device


def check(problem: str | os.PathLike[str], kernel: str | os.PathLike[str], **options: Any) -> Report:
    """Holds a kernel to the contracts of a problem. Each is a path, or source text.

    The options are those of `warpvet check`: device, arch, profile, allow, deny, gates, seed, timeout, memory,
    max_size, time, fail_fast, pass_env and allow_read.
    A wrong kernel is a Report; a missing file or a bad option raises UsageError. Threads may call it at once.
    """
    settings = Options.of(with_default_device(options))
    pair = formats.convert(read_text(problem, "problem"), read_text(kernel, "kernel"))
    return judge_sources(pair.problem, pair.kernel, settings)


def assert_conforms(
    candidate: Callable[..., Any], reference: Callable[..., Any], example_inputs: Any, **options: Any
) -> Report:
    """Raises AssertionError unless `candidate` passes as a replacement for `reference`.

    Each is a function or a module, and is copied into a worker. `example_inputs` is a tensor, or a list or tuple of
    arguments. The options are those of `check`; the device is by default the examples' own.
    """
    __tracebackhide__ = True
    from warpvet import pickling

    for role, given in (("candidate", candidate), ("reference", reference)):
        if not callable(given):
            raise UsageError(f"the {role} must be callable, not {type(given).__name__}")
    arguments = list(example_inputs) if isinstance(example_inputs, list | tuple) else [example_inputs]
    options = with_default_device(options)
    settings = Options.of({"device": "sim" if options.get("arch") else pickling.device_of(arguments)} | options)
    problem = pickling.program_of({"callable": reference, "examples": pickling.on_host(arguments)}, "reference")
    kernel = pickling.program_of({"callable": candidate}, "candidate")
    name = getattr(candidate, "__qualname__", type(candidate).__name__)
    report = judge(problem, kernel, settings, Source(name, ""))
    if report.verdict != "pass":
        raise AssertionError(f"\n{report}")
    return report
