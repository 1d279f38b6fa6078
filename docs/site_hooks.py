"""MkDocs calls this for each page."""

import logging
import re
from pathlib import Path


def on_page_markdown(markdown: str, **page: object) -> str:
    """The site holds no source files, so a link to one is checked here and then shown as its text."""

    def unlink(link: re.Match[str]) -> str:
        if not (Path(__file__).parent / link["path"]).exists():
            logging.getLogger("mkdocs").warning("there is no file %s", link["path"])
        return link["text"]

    return re.sub(r"\[(?P<text>[^\]]*)\]\((?P<path>\.\./[^)#]*)[^)]*\)", unlink, markdown)
