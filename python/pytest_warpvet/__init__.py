"""warpvet's pytest plugin. pytest loads it into every suite, so it imports warpvet only when a device is chosen."""

import contextlib
import os
import sys
from collections.abc import Generator

import pytest

_SETTINGS = {
    "device": "where checks run unless they say: auto, cuda[:N], sim or cpu. With sim, the tests see a simulated GPU",
    "arch": "what to simulate: sm_90a (the default) or sm_100a",
}
_OPENED = pytest.StashKey[contextlib.ExitStack]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("warpvet")
    for name, meaning in _SETTINGS.items():
        group.addoption(f"--warpvet-{name}", metavar=name.upper(), help=meaning)
        parser.addini(f"warpvet_{name}", meaning)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py often imports the library under test, so the GPU must be there before it is read."""
    _choose_device(early_config)


def pytest_configure(config: pytest.Config) -> None:
    """For a suite that names the plugin in a conftest.py, and so loads it too late for the hook above."""
    _choose_device(config)


def _choose_device(config: pytest.Config) -> None:
    flags = [getattr(config.known_args_namespace, f"warpvet_{name}", None) for name in _SETTINGS]
    device, arch = flags if any(flags) else (config.getini(f"warpvet_{name}") or None for name in _SETTINGS)
    if _OPENED in config.stash or not (device or arch):
        return
    from warpvet import UsageError
    from warpvet.testing.session import open_session

    opened = config.stash[_OPENED] = contextlib.ExitStack()
    config.add_cleanup(opened.close)
    try:
        opened.enter_context(open_session(device or "auto", arch))
    except UsageError as error:
        raise pytest.UsageError(f"warpvet: {error}") from None


def pytest_collection(session: pytest.Session) -> None:
    """The workers import PyTorch while the tests are collected. Every check of the session then shares them."""
    config = session.config
    if _OPENED in config.stash and not config.option.collectonly and not config.pluginmanager.has_plugin("dsession"):
        from warpvet.fork_server import shared_fork_server

        shared_fork_server()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call: pytest.CallInfo[None]) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    failure = getattr(sys.modules.get("warpvet"), "ConformanceError", ())
    if call.excinfo and isinstance(call.excinfo.value, failure):
        from warpvet.report.github import annotations_of

        # An attribute of the report reaches the process that prints, also under pytest-xdist.
        vars(report)["warpvet_annotations"] = annotations_of(vars(call.excinfo.value)["report"])
    return report


def pytest_terminal_summary(terminalreporter: "pytest.TerminalReporter") -> None:
    """An expected failure is not among these, so it gets no annotation."""
    if os.environ.get("GITHUB_ACTIONS") == "true":
        for report in (one for status in ("failed", "error") for one in terminalreporter.stats.get(status, ())):
            for line in getattr(report, "warpvet_annotations", ()):
                terminalreporter.write_line(line)
