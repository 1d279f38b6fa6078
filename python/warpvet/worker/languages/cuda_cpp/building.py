"""Builds an extension once PyTorch has written its ninja file: quickly if that works, and else as PyTorch would."""

import hashlib
import os
import re
import shlex
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from warpvet.cuda_build.quick import compile_quickly
from warpvet.cuda_build.steps import Plan, StepFailed, read_plan, run
from warpvet.cuda_build.tokens import Unsplittable
from warpvet.worker.devices.simulated.runtime import linking

_TARGET_FLAGS = ("-gencode", "--generate-code", "-arch", "--gpu-architecture", "-code", "--gpu-code")
_STAMP = "built"


class Builder:
    def __init__(
        self, ordinary: Callable[[str, bool, str], None], simulated: tuple[str, Path] | None, optimises: bool
    ) -> None:
        """`simulated` is the simulator's architecture and the CUDA toolkit's folder."""
        self._ordinary = ordinary
        self._simulated = simulated
        self._optimises = optimises

    def build(self, build_directory: str, verbose: bool, error_prefix: str) -> None:
        plan = read_plan(Path(build_directory))
        stamp = plan.folder / _STAMP
        if plan.library.exists() and stamp.exists() and stamp.read_text() == _fingerprint(plan):
            return
        stamp.unlink(missing_ok=True)
        plan.library.unlink(missing_ok=True)
        with ThreadPoolExecutor(int(os.environ.get("MAX_JOBS") or len(os.sched_getaffinity(0)))) as pool:
            if self._simulated:
                try:
                    _build_for_simulator(plan, pool, *self._simulated)
                except StepFailed as failed:
                    raise RuntimeError(f"{error_prefix}: {failed}") from None
            else:
                try:
                    plan.link(compile_quickly(plan, pool, self._optimises), plan.link_flags)
                except (Unsplittable, StepFailed) as reason:
                    _note_slow_build(plan, reason)
                    self._ordinary(build_directory, verbose, error_prefix)
        stamp.write_text(_fingerprint(plan))


def _build_for_simulator(plan: Plan, pool: ThreadPoolExecutor, arch: str, cuda_home: Path) -> None:
    for step in plan.steps:
        step.command = _with_readable_ptx(step.command, arch) if step.is_cuda else step.command
    stand_in = pool.submit(linking.compile_stand_in, plan, cuda_home)
    try:
        linking.link_to_stand_in(plan, compile_quickly(plan, pool, optimises=False), stand_in.result())
    except (Unsplittable, StepFailed) as reason:
        _note_slow_build(plan, reason)
        stand_in.result()
        commands = [step.compiling(step.source, step.output) for step in plan.steps]
        list(pool.map(lambda command: run(command, plan.folder), commands))
        linking.link_to_stand_in(plan, [step.output for step in plan.steps], stand_in.result())


def _note_slow_build(plan: Plan, reason: Exception) -> None:
    (plan.folder / "why-slow.txt").write_text(str(reason))


def _with_readable_ptx(nvcc: list[str], arch: str) -> list[str]:
    """One target: the newest of the kernel's own that this architecture could run. ptxas may still refuse it."""
    chosen = [
        (before in _TARGET_FLAGS or word.partition("=")[0] in _TARGET_FLAGS, word)
        for before, word in zip(["", *nvcc], nvcc, strict=False)
    ]
    own = int(arch[3:-1])
    named = re.findall(r"(?:compute|sm)_(\d+)([af]?)", " ".join(word for is_target, word in chosen if is_target))
    fitting = [
        (int(number), suffix) for number, suffix in named if int(number) == own or (int(number) < own and not suffix)
    ]
    number, suffix = max(fitting, default=(own, "a" if any(suffix for _, suffix in named) else ""))
    target = f"-gencode=arch=compute_{number}{suffix},code=[sm_{own}{suffix},compute_{number}{suffix}]"
    return [*(word for is_target, word in chosen if not is_target), target, "-lineinfo", "--no-compress"]


def _fingerprint(plan: Plan) -> str:
    """Of the commands, and of each source and header of the user's that they read."""
    lists = (shlex.split(one.read_text().replace("\\\n", " ").partition(":")[2]) for one in plan.folder.glob("*.deps"))
    files = {plan.folder / "build.ninja", linking.SOURCE, *(step.source for step in plan.steps)}
    files |= {plan.folder / name for names in lists for name in names if not name.endswith(".gch")}
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files) if file.is_file())).hexdigest()
