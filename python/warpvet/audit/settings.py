"""The options that decide a verdict. A database keeps them, so that all its rows can be counted together."""

import shlex
from typing import Any

from warpvet._native import UsageError
from warpvet.contract import WORDS
from warpvet.options import Options
from warpvet.report.escape import escape
from warpvet.report.text import describe_contract
from warpvet.scheduling.scheduler import with_device

# A deep network takes about four minutes on an H100, and one slow kernel must not hold an audit open for hours.
_SECONDS_ON_A_GPU = 900.0
_LISTS = ("allow", "deny", "gates", "fixed", "may_overwrite", "dtypes", "layouts", "skip", "requires")
_KEPT = (
    "device",
    "arch",
    "profile",
    "allow",
    "deny",
    "gates",
    "seed",
    "fail_fast",
    "max_size",
    "time",
    *WORDS,
    "project",
)


def settle_options(given: dict[str, Any], stored: dict[str, Any], has_gpu: bool) -> dict[str, Any]:
    """What a rerun leaves out is as it was, and what it gives must agree. The device is never `auto`."""
    given = {name: value for name, value in given.items() if (name, value) != ("device", "auto")}
    implied = {"device": "sim"} if "arch" in given else {"arch": None} if "device" in given else {}
    if given.get("device") == "sim":
        implied = {}
    merged = with_device(stored | implied | given, has_gpu)
    if stored:
        # Nobody can leave this one out, since it comes with the working folder.
        merged["project"] = stored.get("project", {})
    # An option that is newer than the database had its default.
    begun = kept_settings(stored)
    for name, value in kept_settings(merged).items():
        if stored and value != begun[name]:
            raise UsageError(
                f"this database was begun with {_show(name, begun[name])}, not {_show(name, value)}; "
                "leave the option out, or use another database"
            )
    return merged


def with_time_limit(options: dict[str, Any]) -> dict[str, Any]:
    """It is not kept, so that a rerun can give more time to what ran out of it."""
    return {"time_limit": _SECONDS_ON_A_GPU} | options if options["device"].startswith("cuda") else options


def kept_settings(given: dict[str, Any]) -> dict[str, Any]:
    options = Options.of(given)
    kept = {name: getattr(options, name) for name in _KEPT}
    lists = {name: sorted(set(kept[name])) for name in _LISTS if kept[name] is not None}
    return kept | lists | {"device": options.device.partition(":")[0]}


def describe_settings(settings: dict[str, Any]) -> str:
    return escape(" ".join(_show(name, value) for name, value in settings.items() if value or name == "seed"))


def _show(name: str, value: Any) -> str:
    flag = f"--{name.replace('_', '-')}"
    if value is True:
        return flag
    if not value and name != "seed":
        return f"no {flag}"
    if name == "project":
        return f"[tool.warpvet] {describe_contract(value)}"
    if name in ("requires", "accept"):
        items = value if name == "requires" else map("=".join, value.items())
        return " ".join(f"{flag} {shlex.quote(item)}" for item in items)
    return f"{flag} {','.join(value) if isinstance(value, list) else value}"
