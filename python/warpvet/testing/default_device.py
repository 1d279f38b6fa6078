"""The device of a check that names none."""

import contextlib
from collections.abc import Iterator
from typing import Any

# Not a context variable, since a test's threads must see it too.
_chosen: list[tuple[str, str | None]] = []


@contextlib.contextmanager
def default_device(device: str, arch: str | None = None) -> Iterator[None]:
    _chosen.append((device, arch))
    try:
        yield
    finally:
        _chosen.pop()


def with_default_device(options: dict[str, Any]) -> dict[str, Any]:
    if not _chosen or options.get("arch"):
        return options
    device, arch = _chosen[-1]
    return {"device": device} | options | ({"arch": arch} if arch and options.get("device", device) == "sim" else {})
