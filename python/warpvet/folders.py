"""The folders that workers and checks write to."""

import contextlib
import hashlib
import importlib.metadata
import os
import shutil
import sys
from pathlib import Path

REPLAY_FOLDER = Path(".warpvet")
# The calls by which this process has built extensions for the simulator. A callable's worker may make them again.
own_extensions: set[str] = set()


def remove_folder(folder: str) -> None:
    """Also one in which a kernel has taken away permissions."""
    shutil.rmtree(folder, ignore_errors=True)
    if not os.path.lexists(folder):
        return
    with contextlib.suppress(OSError, RecursionError):
        for parent, children, _ in os.walk(folder):
            for child in (os.path.join(parent, name) for name in children):
                if not os.path.islink(child):
                    os.chmod(child, 0o700)
        shutil.rmtree(folder, ignore_errors=True)


def builds_extensions(source: str) -> bool:
    return "cpp_extension" in source


def builds_root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "warpvet", "builds")


def build_folder(source: str) -> str | None:
    """Where this source's extensions are kept between checks. No other source shares it, so none can spoil it."""
    if not builds_extensions(source):
        return None
    try:
        identity = f"{sys.version} {importlib.metadata.version('torch')} {source}"
        folder = (builds_root() / hashlib.sha256(identity.encode()).hexdigest()[:32]).resolve()
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError, importlib.metadata.PackageNotFoundError):
        return None
    return str(folder) if os.access(folder, os.W_OK) else None
