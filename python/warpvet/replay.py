"""Replay files. Each holds both sources and one probe, so it needs nothing else. docs/formats.md has the format."""

import dataclasses
import hashlib
import json
import os
from pathlib import Path
from typing import Any

from warpvet import _native
from warpvet._native import UsageError
from warpvet.options import Options
from warpvet.protocol.channel import reader_for
from warpvet.protocol.messages import Probe, Question
from warpvet.report import Finding
from warpvet.source import MOST_SOURCE_BYTES, Source

FORMAT = 1
FOLDER = Path(".warpvet")
_MOST_BYTES = 16 * MOST_SOURCE_BYTES


@dataclasses.dataclass
class Replay:
    problem: Source
    kernel: Source
    options: Options
    question: Question


def write_replay(finding: Finding, problem: Source, kernel: Source, options: Options, scope: dict[str, Any]) -> str:
    settings = {name: getattr(options, name) for name in ("profile", "allow", "deny", "seed", "timeout", "memory")}
    settings["device"] = options.device if options.device != "auto" else scope["device"]
    if options.max_size:
        settings["max_size"] = options.max_size
    if scope["device"] == "sim":
        settings["arch"] = scope["arch"]
    stored = {
        "format": FORMAT,
        "gate": finding.gate,
        "kind": finding.kind,
        "probe": finding.probe,
        "options": settings,
        "problem": dataclasses.asdict(problem),
        "kernel": dataclasses.asdict(kernel),
    }
    text = json.dumps(stored, indent=1) + "\n"
    path = FOLDER / f"{finding.gate.lower()}-{hashlib.sha256(text.encode()).hexdigest()[:8]}.json"
    FOLDER.mkdir(exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}.partial")
    try:
        partial.write_text(text)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return str(path)


def read_replay(path: str, overrides: dict[str, Any]) -> Replay:
    try:
        with open(path, "rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    try:
        if len(data) > _MOST_BYTES:
            raise ValueError("it is over the limit of 16 MiB")
        stored = json.loads(data)
        if stored["format"] != FORMAT:
            raise ValueError(f"it has format {stored['format']!r}, and this warpvet reads format {FORMAT}")
        if not isinstance(stored["probe"], dict) or not isinstance(stored["gate"], str):
            raise ValueError("its probe or its gate has the wrong type")
        probe = reader_for(Probe)(_native.complete_probe(stored["probe"]))
        Options(gates=stored["gate"])
        problem, kernel = (_source(stored[role]) for role in ("problem", "kernel"))
        if {"pass_env", "allow_read"} & stored["options"].keys():
            raise ValueError("it asks to see variables or files, which only the command line can allow")
        options = Options.of(stored["options"])
    except KeyError as error:
        raise UsageError(f"{path} is not a replay file: it has no field {error}") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise UsageError(f"{path} is not a replay file: {error}") from None
    question = Question(gate=stored["gate"], probe=probe)
    if overrides.get("device", "sim") != "sim":
        overrides = {"arch": None} | overrides
    if "arch" in overrides and overrides["arch"] is not None:
        overrides = {"device": "sim"} | overrides
    return Replay(problem, kernel, dataclasses.replace(options, **overrides), question)


def _source(stored: dict[str, Any]) -> Source:
    source = Source(stored["name"], stored["text"], stored.get("folder"))
    if not all(isinstance(field, str) for field in (source.name, source.text, source.folder or "")):
        raise ValueError("a source is not text")
    return source
