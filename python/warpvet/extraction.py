"""Finds the Python code in a language model's answer or a notebook's cell.

Lines are blanked and never removed, so that a finding's line number is that of the user's file. The time taken is
linear in the length of the text, since the server reads whatever it is sent.
"""

import ast
import itertools
import re
import textwrap
import warnings

from markdown_it import MarkdownIt

# The lines of a fenced block, by their index in the whole text.
Block = dict[int, str]

_LANGUAGES = ("", "python", "py", "python3", "triton", "pytorch")
# Only the structure of blocks matters here, so links and emphasis are not parsed.
_COMMONMARK = MarkdownIt("zero").enable(["fence", "code", "list", "blockquote"]).disable("inline")
# Models also indent a fence in ways that CommonMark takes for something else.
_ANY_INDENT = MarkdownIt("zero").enable("fence").disable("inline")

_REASONING_START = re.compile(r"\s*<think(ing)?>")
# Between quotes the tag is only mentioned.
_REASONING_END = re.compile(r"""(?<!`)(?P<quote>[`'"])</think(ing)?>(?P=quote)|(?P<tag></think(ing)?>)""")
_NOTEBOOK_LINE = re.compile(r"([ \t]*)(! ?[A-Za-z./~$]|%%?[a-z][a-z_]+(\s|$)|\w+ *= *[!%][a-z])")
_MASK = "pass  #"

_CODE = re.compile(
    r"""import [\w.]+( as \w+)?\s*($|[,;#])|from [\w.]+ import |(class|def) \w+\s*[(:]|@\w|(if|for|with|try)\b.*:\s*$"""
    r"""|\w[\w.\[\]]*(, *\w+)*(: *\w+)? *=[^=]|[\w.]+\(|[)\]}]|r?\"\"\"|r?'''"""
)
_SENTENCE = re.compile(r"^[^#\"']*(\b(?!(in|is|not|and|or|if|else|as|for|import)\b)\w+ ){2}\w")
_BULLET = re.compile(r" {1,3}([-*]|\d+\.) \w")
_MOST_ENDINGS_TRIED = 20


def extract_code(text: str, entry: str = "Model") -> str:
    """`entry` names a problem's class. A kernel's has "New" after it."""
    lines = text.split("\n")
    tree = _parse(lines)
    if tree is None:
        lines, tree = _find_code(without_reasoning(text).split("\n"), entry)
    for statement in tree.body if tree else ():
        if _is_prose(statement) and ast.unparse(statement) == lines[statement.lineno - 1].strip():
            lines[statement.lineno - 1] = ""
    return "\n".join(lines)


def without_reasoning(text: str) -> str:
    """Blanks a model's reasoning, whose drafts are not its answer. One that was cut off in it gave no answer."""
    unfinished = len(text) if _REASONING_START.match(text) else 0
    end = max((tag.end() for tag in _REASONING_END.finditer(text) if tag["tag"]), default=unfinished)
    return "\n" * text.count("\n", 0, end) + (text[end:].lstrip(" ") if end else text)


def code_blocks(text: str) -> list[str]:
    """The content of each fenced block that may be Python."""
    return ["".join(f"{line}\n" for line in block.values()) for block in _fenced_blocks(text.split("\n"), _ANY_INDENT)]


def _find_code(original: list[str], entry: str) -> tuple[list[str], ast.Module | None]:
    """The lines of code, and their tree if they parse. A fault within the code stays, to be reported."""
    masked = [_mask_notebook_line(line) for line in original]
    lines, tree = masked, _parse(masked)
    for markdown in (_COMMONMARK, _ANY_INDENT):
        if tree is None and (fenced := _from_fences(masked, entry, markdown)):
            lines, tree = fenced, _parse(fenced)
    if tree is None:
        lines = _without_prose(lines, entry)
        tree = _parse(lines)
    if tree is None:
        lines = textwrap.dedent("\n".join(lines)).split("\n")
        tree = _parse(lines)
    if tree is not None and masked != original:
        statements = {node.lineno - 1 for node in ast.walk(tree) if isinstance(node, ast.Pass)}
        for index, line in enumerate(lines):
            # A line that only looked like a notebook's lies in a string, say of CUDA or PTX, and must not change.
            if masked[index] != original[index] and index not in statements:
                lines[index] = line.replace(_MASK, "", 1)
    return lines, tree


def _mask_notebook_line(line: str) -> str:
    """Turns `!pip install x` or `%%writefile k.py` into a statement that does nothing."""
    found = _NOTEBOOK_LINE.match(line)
    return f"{found[1]}{_MASK}{line[found.end(1) :]}" if found else line


def _parse(lines: list[str]) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse("\n".join(lines))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _models(entry: str) -> re.Pattern[str]:
    return re.compile(rf"^[ \t]*(class[ \t]+{entry}(New)?\b|{entry}New[ \t]*=)", re.MULTILINE)


def _is_prose(statement: ast.stmt) -> bool:
    """Lines such as "This is faster" and "Note: fused" parse, but could only raise or do nothing."""
    words = (ast.Expr, ast.AnnAssign, ast.Name, ast.Compare, ast.BoolOp, ast.cmpop, ast.boolop, ast.expr_context)
    assigns = isinstance(statement, ast.AnnAssign) and statement.value is not None
    return not assigns and all(isinstance(node, words) for node in ast.walk(statement))


def _fenced_blocks(lines: list[str], markdown: MarkdownIt) -> list[Block]:
    parts = [(index, part) for index, line in enumerate(lines) for part in _detach_fence(line)]
    blocks = []
    for token in markdown.parse("".join(f"{part}\n" for _, part in parts)):
        if token.type == "fence" and token.map and re.split(r"[^\w+#.-]", token.info.strip().lower())[0] in _LANGUAGES:
            indices = [index for index, _ in parts[token.map[0] + 1 : token.map[1]]]
            block: Block = {}
            # The parts of one line are joined again, where its fence closed nothing.
            for index, line in zip(indices, token.content.split("\n")[:-1], strict=False):
                block[index] = block.get(index, "") + line
            blocks.append(block)
    return blocks


def _detach_fence(line: str) -> list[str]:
    """Models also write a fence at the end of a sentence or of a line of code. Markdown wants it on its own line."""
    before, _, language = line.rstrip().partition("```")
    is_fence = line.count("`") - before.count("`") == 3 and re.fullmatch(r"[\w+#.-]*", language)
    if is_fence and before.strip(" \t>"):
        return [before, f"```{language}"]
    # Without a blank line before it, an indented fence would continue a paragraph.
    return ["", line] if line[:1].isspace() and line.lstrip().startswith(("```", "~~~")) else [line]


def _from_fences(lines: list[str], entry: str, markdown: MarkdownIt) -> list[str] | None:
    """The last block with a whole model, and the others that define or revise what it uses. None if there is none."""
    if not any("```" in line or "~~~" in line for line in lines):
        return None
    blocks, models = _fenced_blocks(lines, markdown), _models(entry)
    ranks = [
        (any(f"{entry}New" in match[0] for match in models.finditer(text)), "def forward" in text, index)
        for index, text in enumerate("\n".join(block.values()) for block in blocks)
        if models.search(text)
    ]
    if not ranks:
        return None
    is_kernel, _, main = max(ranks)
    kept = dict(blocks[main])
    defined, used = _names(blocks[main]) if len(blocks) > 1 else (set(), set())
    # A problem's get_inputs may follow its model.
    missing = (used if is_kernel else used | {"get_inputs", "get_init_inputs"}) - defined
    for index in [*range(main + 1, len(blocks)), *reversed(range(main))]:
        offered, needed = _names(blocks[index])
        # Below the model, a block that calls it is an example of use, whatever names it sets.
        if offered & missing and not (index > main and needed & {entry, f"{entry}New"}):
            kept |= blocks[index]
            defined |= offered
            missing -= offered
            missing |= needed - defined
    for block in blocks[main + 1 :]:
        kept |= block if _revises(block, defined) else {}
    return [kept.get(index, "") for index in range(len(lines))]


def _revises(block: Block, defined: set[str]) -> bool:
    """Whether it holds only new versions of functions that the answer has. An excerpt with gaps is no new version."""
    text, tree = "\n".join(block.values()), _parse(list(block.values()))
    functions = [one for one in tree.body if not isinstance(one, ast.Import | ast.ImportFrom)] if tree else []
    are_known = all(isinstance(one, ast.FunctionDef) and one.name in defined for one in functions)
    return bool(functions) and are_known and "..." not in text


def _names(block: Block) -> tuple[set[str], set[str]]:
    """The names that a block defines at the top level, and those that it uses anywhere."""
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
    """Blanks what comes before the code, and drops what comes after the model."""

    def is_code(line: str) -> bool:
        return bool(_CODE.match(line)) and (not _SENTENCE.search(line) or _parse([line]) is not None)

    start = next((index for index, line in enumerate(lines) if is_code(line)), 0)
    lines = [""] * start + lines[start:]
    if _parse(lines) is not None:
        return lines
    models = _models(entry)
    model = max((i for i, line in enumerate(lines) if models.match(line) and line[0] not in " \t"), default=len(lines))
    after = range(model + 1, len(lines))
    prose = (i for i in after if _BULLET.match(lines[i]) or (lines[i][:1].strip(" \t#") and not is_code(lines[i])))
    # Each try parses the text again, so a long text gets few.
    tries = min(_MOST_ENDINGS_TRIED, 2 + (1 << 20) // (1 + sum(map(len, lines))))
    endings = itertools.islice((end for end in prose if not lines[end].startswith(_MASK)), tries)
    return next((lines[:end] for end in endings if _parse(lines[:end]) is not None), lines)
