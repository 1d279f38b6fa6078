"""Decides what a worker is shown of this machine. src/runner/sandbox enforces it; docs/containment.md describes it."""

import functools
import tempfile

from warpvet import _native


@functools.cache
def guards() -> dict[str, bool]:
    """Which guards this machine lets a worker have, found by confining a process that does nothing."""
    with tempfile.TemporaryDirectory(prefix="warpvet-") as folder:
        return _native.try_guards(folder)


def require(unconfined: bool) -> None:
    """For the commands that run other people's code unattended."""
    if unconfined or all(guards().values()):
        return
    missing = ", ".join(name for name, holds in guards().items() if not holds)
    raise _native.UsageError(
        f"kernels cannot be confined here ({missing} would be off), since this system allows neither user namespaces "
        "nor Landlock with seccomp; pass --unconfined if the machine itself is your sandbox"
    )
