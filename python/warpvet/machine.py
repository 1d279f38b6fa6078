"""The cores and memory that this process may use. In a container those are its limits, and not the host's."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

_OWN_GROUPS = Path("/proc/self/cgroup")
_MOUNT = Path("/sys/fs/cgroup")


def usable_memory() -> int:
    """In bytes."""
    limits = [
        int(words[0])
        for group in _control_groups("memory")
        for name in ("memory.max", "memory.limit_in_bytes")
        if (words := _read(group / name)) and words[0].isdecimal()
    ]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *limits])


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0))
    for group in _control_groups("cpu"):
        match _read(group / "cpu.max") or _read(group / "cpu.cfs_quota_us") + _read(group / "cpu.cfs_period_us"):
            case [quota, period] if quota.isdecimal():
                cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def _control_groups(controller: str) -> Iterator[Path]:
    """The folder of this process's group and of each above it, since any of them may set a limit.

    In a container the mount often shows only the innermost group, at its top, and the other folders do not exist.
    """
    with contextlib.suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            # Version 2 has one hierarchy, which names no controller. Version 1 has one for each.
            if not controllers or controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                yield from (_MOUNT / (controllers and controller) / group for group in (own, *own.parents))


def _read(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
