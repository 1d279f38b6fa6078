"""An audit as one HTML page, which needs no other file and no network."""

import base64
import hashlib
import json
from pathlib import Path
from typing import Any

import jinja2

from warpvet.audit.reports.entries import Audit
from warpvet.audit.reports.page.listing import make_listing
from warpvet.audit.reports.profiles import GATES
from warpvet.audit.reports.sample import Drawn
from warpvet.audit.reports.text import FUNNEL, HEADLINES, summary
from warpvet.audit.settings import describe_settings

_FOLDER = Path(__file__).parent


def render_page(audit: Audit, figures: dict[str, Any], sample: list[Drawn] | None) -> str:
    template, style, script = ((_FOLDER / name).read_text("utf-8") for name in ("page.html", "page.css", "page.js"))
    entries = audit.entries if sample is None else [drawn.entry for drawn in sample]
    # With no "<" in it, nothing in a kernel can end the element that holds it.
    listing = json.dumps(make_listing(audit, entries), separators=(",", ":")).replace("<", "\\u003c")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.from_string(template).render(
        figures=figures,
        summary=summary(figures),
        settings=describe_settings(audit.settings),
        is_sample=sample is not None,
        gates=GATES,
        funnel=FUNNEL,
        headlines=HEADLINES,
        style=style,
        script=script,
        style_hash=_hash(style),
        script_hash=_hash(script),
    )
    # It can be most of the page, so it is spared the template's copies.
    before, _, after = page.partition("LISTING")
    return "".join([before, listing, after])


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
