"""Checks that a library still has the private names that we call or replace."""

import pkgutil
import sys

from warpvet.worker.failures import Obstacle


def require_hooks(names: str) -> None:
    """Each name is written as `module:attribute`. Without this, a missing one would pass for the kernel's fault."""
    for name in names.split():
        try:
            pkgutil.resolve_name(name)
        except (ImportError, AttributeError):
            library = name.partition(":")[0].partition(".")[0]
            version = getattr(sys.modules.get(library), "__version__", "")
            raise Obstacle(f"{library} {version} lacks {name.replace(':', '.')}, which warpvet needs") from None
