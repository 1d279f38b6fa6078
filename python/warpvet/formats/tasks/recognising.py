"""Tells the formats apart. Every check asks this, so it parses nothing and imports none of their libraries."""

import re

from warpvet.source import Source

WRITTEN_MARK = "# warpvet wrote this problem from a benchmark's task."


def defines(text: str, name: str) -> bool:
    name = re.escape(name)
    return re.search(rf"^(?:(?:def|class)[ \t]+{name}\b|{name}[ \t]*=)", text, re.MULTILINE) is not None


def is_json(source: Source) -> bool:
    # A notebook is JSON too, and has a message of its own.
    looks_so = source.name.lower().endswith(".json") or re.match(r'\s*\{\s*"', source.text)
    return bool(looks_so) and '"cell_type"' not in source.text


def is_written(problem: Source) -> bool:
    return problem.text.startswith(WRITTEN_MARK)


def is_gpu_mode(problem: Source) -> bool:
    is_reference = defines(problem.text, "generate_input") and not defines(problem.text, "Model")
    return is_reference or problem.name.lower().endswith((".yml", ".yaml"))


def is_sakana(problem: Source) -> bool:
    return re.search(r"\bfn\b[^=\n]{0,80}=[ \t]*(forward|module)_fn\b", problem.text) is not None
