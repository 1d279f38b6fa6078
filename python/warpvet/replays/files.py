"""Writes and reads replay files."""

import dataclasses
import hashlib
import json
import os
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Any

from warpvet import _native
from warpvet._native import UsageError
from warpvet.contract import read_words
from warpvet.folders import REPLAY_FOLDER
from warpvet.formats.benchmarks import WRITTEN_TASK
from warpvet.formats.kernelbench import KERNELBENCH
from warpvet.options import Options
from warpvet.protocol.channel import reader_for
from warpvet.protocol.messages import Probe, Question
from warpvet.replays.reach import Reach
from warpvet.replays.stored_sides import OtherPython, load_side, store_side
from warpvet.report import Finding, Report
from warpvet.sides import Side, judge_sides
from warpvet.source import MOST_SOURCE_BYTES

if TYPE_CHECKING:
    import torch

FORMAT = 2
_MOST_BYTES = 16 * MOST_SOURCE_BYTES


@dataclasses.dataclass
class Replay:
    problem: Side
    kernel: Side
    options: Options
    question: Question
    # The folders and files that it named, and that its workers will not see.
    withheld: list[str]

    def judge(self) -> Report:
        report = judge_sides(self.problem, self.kernel, self.options, self.question)
        if self.withheld and report.verdict != "pass":
            flags = " ".join(f"--allow-read {path}" for path in self.withheld)
            report.notes.append(f"the replay file names code outside this project, which is hidden without {flags}")
        return report

    def tensors(self) -> dict[str, dict[str, "torch.Tensor"]]:
        from warpvet.tensors import probe_tensors  # It imports PyTorch.

        return probe_tensors(self.problem.program, self.kernel.program, self.options, self.question)


def can_be_replayed(finding: Finding) -> bool:
    return finding.severity == "fail" and finding.inputs is not None


def question_of(gate: str, probe: dict[str, Any]) -> Question:
    return Question(gate=gate, probe=reader_for(Probe)(_native.complete_probe(probe)))


def add_replays(report: Report, problem: Side, kernel: Side, options: Options, folder: Path = REPLAY_FOLDER) -> None:
    """Writes a file for each cause of a failure, and names it in the findings."""
    failures = list(filter(can_be_replayed, report.findings))
    if not failures:
        return
    shared = {
        "options": _settings(options, report.scope),
        "contract": report.contract,
        "problem": store_side(problem),
        "kernel": store_side(kernel),
    }
    paths: dict[int, str] = {}
    try:
        for finding in failures:
            if finding.cause not in paths:
                paths[finding.cause] = _write(finding, shared, folder)
            finding.replay = paths[finding.cause]
    except OSError as error:
        report.notes.append(f"no replay file could be written: {error.strerror or error}")


def _settings(options: Options, scope: dict[str, Any]) -> dict[str, Any]:
    settings = {name: getattr(options, name) for name in ("profile", "allow", "deny", "seed", "timeout", "memory")}
    settings["device"] = options.device if options.device != "auto" else scope["device"]
    if options.max_size:
        settings["max_size"] = options.max_size
    if scope["device"] == "sim":
        settings["arch"] = scope["arch"]
    return settings


def _write(finding: Finding, shared: dict[str, Any], folder: Path) -> str:
    stored = {"format": FORMAT, "gate": finding.gate, "kind": finding.kind, "probe": finding.probe} | shared
    text = json.dumps(stored, indent=1) + "\n"
    if len(text) > _MOST_BYTES:
        raise OSError("it would be over the limit of 16 MiB; give smaller examples or weights")
    path = folder / f"{finding.gate.lower()}-{hashlib.sha256(text.encode()).hexdigest()[:8]}.json"
    folder.mkdir(exist_ok=True)
    partial = path.with_suffix(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_text(text)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return str(path)


def read_replay(path: str | os.PathLike[str], overrides: dict[str, Any], kernel: Side | None = None) -> Replay:
    """`kernel` takes the place of the stored one. Its text is as the user wrote it."""
    is_replaced = kernel is not None
    allowed = [*Options.of({"allow_read": overrides.get("allow_read")}).allow_read]
    data, folder = _read(path), Path(path).absolute().parent
    written_from = folder.parent if folder.name == REPLAY_FOLDER.name else Path.cwd()
    reach = Reach([*allowed, kernel.source.folder] if kernel and kernel.source.folder else allowed, written_from)
    try:
        if len(data) > _MOST_BYTES:
            raise ValueError("it is over the limit of 16 MiB")
        stored = json.loads(data)
        if stored["format"] not in (1, FORMAT):
            raise ValueError(f"it has format {stored['format']!r}, and this warpvet reads formats 1 and {FORMAT}")
        if not isinstance(stored["probe"], dict) or not isinstance(stored["gate"], str):
            raise ValueError("its probe or its gate has the wrong type")
        question = question_of(stored["gate"], stored["probe"])
        Options(gates=stored["gate"])
        settings = _stored_settings(stored["options"], stored.get("contract", {}))
        problem = load_side(stored["problem"], reach, is_problem=True)
        kernel = kernel or load_side(stored["kernel"], reach, is_problem=False)
    except KeyError as error:
        raise UsageError(f"{path} is not a replay file: it has no field {error}") from None
    except OtherPython as error:
        raise UsageError(f"cannot replay {path}: {error}") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise UsageError(f"{path} is not a replay file: {error}") from None
    if is_replaced and kernel.program.code.source is not None:
        stored_format = WRITTEN_TASK if WRITTEN_TASK.recognises(problem.source) else KERNELBENCH
        kernel = Side.of(stored_format.convert(problem.source, kernel.source).kernel)
    if overrides.get("device", "sim") != "sim":
        overrides = {"arch": None} | overrides
    if overrides.get("arch") is not None:
        overrides = {"device": "sim"} | overrides
    return Replay(problem, kernel, Options.of(settings | overrides), question, sorted(reach.withheld))


def _read(path: str | os.PathLike[str]) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"the replay file must be a path, not {type(path).__name__}")
    try:
        with open(path, "rb") as file:
            return file.read(_MOST_BYTES + 1)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _stored_settings(options: dict[str, Any], contract: dict[str, Any]) -> dict[str, Any]:
    if {"pass_env", "allow_read"} & options.keys():
        raise ValueError("it asks to see variables or files, which only the command line can allow")
    settings = options | read_words(contract)
    Options.of(settings)
    return settings
