"""Where a finding is. The kernel may supply the path, so no file is ever opened here."""

import os

from warpvet.report.fields import Finding


def place_of(finding: Finding, kernel: str) -> str:
    if not finding.line:
        return kernel
    return f"{_below(finding.file, os.curdir) if finding.file else kernel}:{finding.line}"


def path_in_checkout(finding: Finding | None, kernel: str) -> str:
    """From the top of the repository, which is what code hosts expect. Outside GitHub, that is the working folder."""
    path = finding.file if finding and finding.line and finding.file else kernel
    return _below(path, os.environ.get("GITHUB_WORKSPACE") or os.curdir)


def _below(path: str, folder: str) -> str:
    """Relative to the folder if it lies there, and else absolute."""
    return os.path.abspath(path).removeprefix(os.path.join(os.path.abspath(folder), ""))
