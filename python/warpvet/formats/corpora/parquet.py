"""A corpus as Dr. Kernel's parquet, in which each kernel ends a conversation."""

import json
import re
import textwrap
from collections.abc import Iterator
from typing import Any

from warpvet._native import UsageError
from warpvet.extraction import code_blocks, without_reasoning
from warpvet.formats.corpora.rows import BadRow, BadText, Corpus, CorpusFormat, Row, first_bytes, name_of, source_text

_NEEDED = ("original_python_code", "messages")
_OPTIONAL = ("uuid", "final_speedup")
_DEFINITION = re.compile(r"class\s+ModelNew\b|\bModelNew\s*=")
_UNFENCED = re.compile(r"^class ModelNew\b.*:", re.MULTILINE)


def _read(corpus: Corpus) -> Iterator[Row]:
    # It is slow to import, and most corpora do not need it.
    import pyarrow.parquet

    path, damage = corpus.path, (pyarrow.ArrowException, OSError, UnicodeDecodeError)
    try:
        file = pyarrow.parquet.ParquetFile(path)
        present = file.schema_arrow.names
    except damage as error:
        raise UsageError(f"cannot read {path} as parquet: {error}") from None
    if missing := [name for name in _NEEDED if name not in present]:
        raise UsageError(f"{path} has no column {' or '.join(missing)}; its columns are {', '.join(present)}")
    columns = [name for name in _NEEDED + _OPTIONAL if name in present]
    done = 0
    with file:
        for group in range(file.num_row_groups):
            end = done + file.metadata.row_group(group).num_rows
            try:
                for batch in file.iter_batches(64, row_groups=[group], columns=columns, use_threads=False):
                    for fields in batch.to_pylist():
                        done += 1
                        yield _row(fields, f"row {done}")
            except damage as error:
                fault = BadRow("its row group is damaged: " + str(error).strip().partition("\n")[0])
                yield from (fault.as_row(f"row {number + 1}") for number in range(done, end))
            done = end


def _row(fields: dict[str, Any], place: str) -> Row:
    name, accepted = name_of(fields.get("uuid"), place), None
    try:
        accepted = _is_accepted(fields.get("final_speedup"))
        problem = source_text(fields["original_python_code"], "problem")
        return Row(name, problem, source_text(_last_kernel(fields["messages"]), "kernel"), accepted)
    except BadRow as error:
        return error.as_row(name, accepted, place)


def _is_accepted(speedup: Any) -> bool | None:
    try:
        return None if speedup is None else float(speedup) > 0
    except (TypeError, ValueError):
        raise BadRow(f"final_speedup must be a number, not {speedup!r:.40}") from None


def _last_kernel(messages: Any) -> str:
    try:
        turns = json.loads(messages) if isinstance(messages, str) else messages
        answers = [turn["content"] or "" for turn in turns if turn["role"] == "assistant"]
        blocks = [block for answer in answers for block in _kernels_in(answer)]
    except (TypeError, AttributeError, KeyError, ValueError, RecursionError):
        raise BadRow("messages must be a list, with a role and a content in each") from None
    if not blocks:
        raise BadText("no code block of the assistant's names ModelNew")
    # An example of its use may follow the kernel.
    return textwrap.dedent(([block for block in blocks if _DEFINITION.search(block)] or blocks)[-1])


def _kernels_in(answer: str) -> list[str]:
    text = without_reasoning(answer.replace("\r\n", "\n"))
    blocks = [block for block in code_blocks(text) if "ModelNew" in block]
    # A last answer with no fence must not leave an earlier turn's kernel to stand for it.
    return blocks or ([text.lstrip("\n")] if _UNFENCED.search(text) else [])


PARQUET = CorpusFormat(recognises=lambda path: first_bytes(path, 4) == b"PAR1", read=_read)
