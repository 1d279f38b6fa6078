"""Reads a user's file, and finds the code in it. Lines are blanked and never removed, so their numbers hold."""

import ast
import codecs
import dataclasses
import itertools
import os
import re
import textwrap
import warnings
from pathlib import Path

from warpvet._native import UsageError

MOST_SOURCE_BYTES = 1 << 20

_FENCE = re.compile(r"(?P<indent>[ \t]*)(?P<before>.*?)(```+|~~~+)[ \t]*(?P<language>[\w+#.-]*)[^`]*")
_CODE = re.compile(
    r"""import [\w.]+( as \w+)?\s*($|[,;#])|from [\w.]+ import |(class|def) \w+\s*[(:]|@\w|(if|for|with|try)\b.*:\s*$"""
    r"""|\w[\w.\[\]]*(, *\w+)*(: *\w+)? *=[^=]|[\w.]+\(|[)\]}]|r?\"\"\"|r?'''"""
)
_SENTENCE = re.compile(r"^[^#\"']*(\b(?!(in|is|not|and|or|if|else|as|for|import)\b)\w+ ){2}\w")
_BULLET = re.compile(r" {1,3}([-*]|\d+\.) \w")


@dataclasses.dataclass(frozen=True)
class Source:
    name: str
    text: str
    # Where its own imports are looked for.
    folder: str | None = None


def read_source(given: str | os.PathLike[str], role: str) -> Source:
    """`given` is a path, or source text if it is a string that is empty or has more than one line."""
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"the {role} must be a path or source text, not {type(given).__name__}")
    if isinstance(given, str) and ("\n" in given or "\r" in given or not given):
        return Source(f"<{role}>", _clean(given.encode("utf-8", "replace"), f"the {role}"))
    try:
        with open(given, "rb") as file:
            data = file.read(MOST_SOURCE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read the {role} {given}: {getattr(error, 'strerror', None) or error}") from None
    return Source(os.fspath(given), _clean(data, os.fspath(given)), str(Path(given).absolute().parent))


def _clean(data: bytes, name: str) -> str:
    if len(data) > MOST_SOURCE_BYTES:
        raise UsageError(f"{name} is over the limit of 1 MiB of source")
    return extract_code(text_of(data))


def text_of(data: bytes) -> str:
    return re.sub(r"\r\n?", "\n", _decode(data))


def _decode(data: bytes) -> str:
    for mark, encoding in (
        (codecs.BOM_UTF32_LE, "utf-32"),
        (codecs.BOM_UTF16_LE, "utf-16"),
        (codecs.BOM_UTF16_BE, "utf-16"),
    ):
        if data.startswith(mark):
            return data.decode(encoding, "replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.removeprefix(codecs.BOM_UTF8).decode("latin-1")


def extract_code(text: str, entry: str = "Model") -> str:
    """`entry` names a problem's class. A kernel's has "New" after it."""
    lines = text.split("\n")
    for mend in (_from_fences, _without_prose):
        if _parse(lines) is None:
            lines = mend(lines, entry)
    if _parse(lines) is None:
        lines = textwrap.dedent("\n".join(lines)).split("\n")
    for statement in getattr(_parse(lines), "body", ()):
        if _is_prose(statement) and ast.unparse(statement) == lines[statement.lineno - 1].strip():
            lines[statement.lineno - 1] = ""
    return "\n".join(lines)


def _models(entry: str) -> re.Pattern[str]:
    return re.compile(rf"^[ \t]*(class[ \t]+{entry}(New)?\b|{entry}New[ \t]*=)", re.MULTILINE)


def _is_prose(statement: ast.stmt) -> bool:
    """ "This is faster" and "Note: fused" parse, but could only raise or do nothing."""
    words = (ast.Expr, ast.AnnAssign, ast.Name, ast.Compare, ast.BoolOp, ast.cmpop, ast.boolop, ast.expr_context)
    assigns = isinstance(statement, ast.AnnAssign) and statement.value is not None
    return not assigns and all(isinstance(node, words) for node in ast.walk(statement))


def _parse(lines: list[str]) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse("\n".join(lines))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _fenced_blocks(lines: list[str]) -> list[dict[int, str]]:
    """The lines of each block that may be Python, by their index."""
    blocks: list[dict[int, str]] = []
    block: dict[int, str] = {}
    opening = None
    for index, line in enumerate(lines):
        fence = _FENCE.fullmatch(line) if "```" in line or "~~~" in line else None
        if opening is None:
            if fence and not (fence["before"] and not fence["language"]):
                opening, block = fence, {}
                if fence["language"].lower() in ("", "python", "py", "python3", "triton", "pytorch"):
                    blocks.append(block)
        elif fence and not fence["before"] and len(fence["indent"]) <= len(opening["indent"]) + 3:
            opening = None
        else:
            code = line.removeprefix(opening["indent"])
            block[index] = code.rstrip().removesuffix("```") if code.count("```") == 1 else code
            opening = opening if block[index].rstrip() == code.rstrip() else None
    return blocks


def _from_fences(lines: list[str], entry: str) -> list[str]:
    """The last block with a whole model, and the others that define what it uses."""
    blocks = _fenced_blocks(lines)
    texts = ["\n".join(block.values()) for block in blocks]
    ranks = [
        (any(f"{entry}New" in match[0] for match in _models(entry).finditer(text)), "def forward" in text, index)
        for index, text in enumerate(texts)
        if _models(entry).search(text)
    ]
    if not ranks:
        return lines
    main = max(ranks)[-1]
    kept = dict(blocks[main])
    defined, used = _names(blocks[main])
    # A problem's get_inputs may follow its model.
    wanted = {"get_inputs", "get_init_inputs"} if not max(ranks)[0] else set()
    for index in [*range(main + 1, len(blocks)), *reversed(range(main))]:
        offered, needed = _names(blocks[index])
        # Below the model, a block that calls it is an example of use, whatever names it sets.
        if offered & ((used | wanted) - defined) and not (index > main and needed & {entry, f"{entry}New"}):
            kept |= blocks[index]
            defined, used = defined | offered, used | needed
    return [kept.get(index, "") for index in range(len(lines))]


def _names(block: dict[int, str]) -> tuple[set[str], set[str]]:
    """Those that it defines at the top level, and those that it uses anywhere."""
    tree = _parse(list(block.values())) or ast.Module([], [])
    defined = set()
    for statement in tree.body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            defined.add(statement.name)
            continue
        for node in ast.walk(statement):
            if isinstance(node, ast.alias):
                defined.add((node.asname or node.name).partition(".")[0])
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                defined.add(node.id)
    return defined, {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def _without_prose(lines: list[str], entry: str) -> list[str]:
    """Blanks what comes before the code and after the model. A fault within the code stays, to be reported."""

    def is_code(line: str) -> bool:
        return bool(_CODE.match(line)) and (not _SENTENCE.search(line) or _parse([line]) is not None)

    start = next((index for index, line in enumerate(lines) if is_code(line)), 0)
    lines = [""] * start + lines[start:]
    models = [index for index, line in enumerate(lines) if _models(entry).match(line) and line[0] not in " \t"]
    after = range(max(models, default=len(lines)) + 1, len(lines))
    prose = (i for i in after if _BULLET.match(lines[i]) or (lines[i][:1].strip(" \t#") and not is_code(lines[i])))
    for end in itertools.islice(prose, 20):
        if _parse(lines) is None and _parse(lines[:end]) is not None:
            return lines[:end]
    return lines
