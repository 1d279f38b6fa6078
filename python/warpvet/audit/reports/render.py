"""`warpvet report`: a database in each format."""

import contextlib
import gc
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from warpvet._native import UsageError
from warpvet.audit.database import open_database, read_texts
from warpvet.audit.reports.entries import Audit, read_audit
from warpvet.audit.reports.eval_results import render_eval_results
from warpvet.audit.reports.figures import count_audit
from warpvet.audit.reports.page import render_page
from warpvet.audit.reports.sample import Drawn, draw_sample
from warpvet.audit.reports.spreadsheet import render_csv
from warpvet.audit.reports.text import render_figures, render_sample


def report_audit(path: Path, form: str, sample_size: int | None = None) -> str:
    if form == "kernelbench" and sample_size is not None:
        raise UsageError("eval_results.json holds every kernel, so it takes no --sample")
    with _no_collection(), open_database(path) as database:
        audit = read_audit(database, with_evidence=form in ("csv", "html"))
        sample = None if sample_size is None else draw_sample(audit, sample_size)
        if form == "kernelbench":
            return render_eval_results(audit)
        if form == "csv":
            return render_csv(audit, sample)
        if form == "text":
            return render_figures(count_audit(audit)) if sample is None else render_sample(audit, sample)
        figures = count_audit(audit)
        if form == "html":
            return render_page(audit, figures, sample)
        if sample is not None:
            figures["sample"] = [_describe(audit, drawn) for drawn in sample]
        return json.dumps(figures, indent=2)


@contextlib.contextmanager
def _no_collection() -> Iterator[None]:
    """Rows hold no cycles, and the collector would walk them all again and again as they are read."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _describe(audit: Audit, drawn: Drawn) -> dict[str, Any]:
    entry = drawn.entry
    assert entry.pair is not None
    problem, kernel = read_texts(audit.database, entry.pair)
    return {
        "id": entry.id,
        "problem": problem,
        "kernel": kernel,
        "accepted": entry.accepted,
        "operator_class": entry.operator_class,
        "stratum": drawn.stratum,
        "stratum_size": drawn.stratum_size,
        "report": audit.report_of(entry).to_dict(),
    }
