"""One run of `warpvet audit`, from the corpus to the last stored result."""

import collections
import contextlib
import os
import sqlite3
from pathlib import Path
from typing import Any

from tqdm import tqdm

from warpvet.audit import Unfinished
from warpvet.audit.database import create_tables, open_database, read_settings, read_unreached, upgrade
from warpvet.audit.dispatch import judge_pairs
from warpvet.audit.order import in_judging_order
from warpvet.audit.settings import kept_settings, settle_options, with_time_limit
from warpvet.audit.store import pending_pairs, store_rows
from warpvet.formats.corpora import read_corpus
from warpvet.formats.corpora.rows import storable
from warpvet.options import Options
from warpvet.report.unreached import describe_unreached
from warpvet.report.warning import warn
from warpvet.scheduling.choosing import make_executor
from warpvet.scheduling.executor import Executor
from warpvet.scheduling.task import MachineUnusable

_MOST_CAUSES_SHOWN = 5


def run_audit(
    corpus: Path,
    path: Path,
    given: dict[str, Any],
    problems: Path | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    retry: bool = False,
    unconfined: bool = False,
) -> str:
    """Returns a line that sums it up. `given` holds those options of a check that the user named."""
    Options.of(given)
    rows = read_corpus(corpus, problems, warn)
    # A relative path stays the same if the corpus and the database are moved together.
    source = storable(os.path.relpath(corpus.resolve(), path.resolve().parent))
    try:
        with (
            contextlib.closing(make_executor(jobs, ray, warn)) as executor,
            open_database(path, create=True) as database,
        ):
            options = settle_options(given, read_settings(database), executor.has_gpu())
            if given.get("project") and given["project"] != options["project"]:
                warn("[tool.warpvet] is not as it was when this database was begun, and the database's is used")
            executor.start(with_time_limit(options), unconfined)
            create_tables(database, kept_settings(options))
            # Another audit may have made the tables first.
            settle_options(options, read_settings(database), executor.has_gpu())
            upgrade(database)
            store_rows(database, source, tqdm(rows, "reading", unit=" rows", disable=None, leave=False))
            _warn_of_bad_rows(database, source)
            pairs = pending_pairs(database, source, retry)
            _judge(database, pairs, executor)
            late = _late_rows(database, source)
            _warn_of_late_rows(late)
            return _sum_up(database, source, len(pairs), len(late))
    except sqlite3.OperationalError as error:
        raise Unfinished(f"cannot write to {path}: {error}") from None
    except MachineUnusable as error:
        raise Unfinished(str(error)) from None


def _judge(database: sqlite3.Connection, pairs: list[int], executor: Executor) -> None:
    verdicts: collections.Counter[str] = collections.Counter()
    with tqdm(desc="judging", total=len(pairs), unit=" kernels", disable=None if pairs else True, smoothing=0) as bar:

        def count(verdict: str) -> None:
            verdicts[verdict] += 1
            bar.set_postfix_str(", ".join(f"{number} {name}" for name, number in sorted(verdicts.items())), False)
            bar.update()

        abandoned = judge_pairs(database, in_judging_order(database, pairs), executor, count)
    if abandoned:
        raise Unfinished(f"{len(abandoned)} check(s) came to no end in three tries; the last: {abandoned[-1]}")


def _warn_of_bad_rows(database: sqlite3.Connection, source: str) -> None:
    query = "SELECT id, cause FROM rows WHERE source = ? AND cause IS NOT NULL ORDER BY rowid"
    bad = database.execute(query, [source]).fetchall()
    for name, cause in bad[:_MOST_CAUSES_SHOWN]:
        warn(f"{name}: {cause}")
    if len(bad) > _MOST_CAUSES_SHOWN:
        warn(f"and {len(bad) - _MOST_CAUSES_SHOWN} more rows cannot be read; warpvet report lists them")


def _late_rows(database: sqlite3.Connection, source: str) -> list[tuple[str, dict[str, list[str]]]]:
    unreached = read_unreached(database)
    rows = database.execute("SELECT id, pair FROM rows WHERE source = ? ORDER BY rowid", [source])
    return [(name, unreached[pair]) for name, pair in rows if pair in unreached]


def _warn_of_late_rows(late: list[tuple[str, dict[str, list[str]]]]) -> None:
    for name, unreached in late[:_MOST_CAUSES_SHOWN]:
        warn(f"{name}: time ran out before it had finished {describe_unreached(unreached)}")
    if len(late) > _MOST_CAUSES_SHOWN:
        warn(f"and {len(late) - _MOST_CAUSES_SHOWN} more rows ran out of time; warpvet report lists them")


def _sum_up(database: sqlite3.Connection, source: str, judged: int, late_rows: int) -> str:
    query = "SELECT verdict, count(*) FROM rows LEFT JOIN results USING (pair) WHERE source = ? GROUP BY verdict"
    counts = collections.Counter(dict(database.execute(query, [source]).fetchall()))
    unread = f" ({counts[None]} unreadable)" if counts[None] else ""
    late = f"; {late_rows} ran out of time" if late_rows else ""
    return (
        f"{counts.total()} rows: {counts['pass']} pass, {counts['fail']} fail, "
        f"{counts['inconclusive'] + counts[None]} inconclusive{unread}{late}; {judged} judged in this run"
    )
