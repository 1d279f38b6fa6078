import sys
from pathlib import Path

import pytest

sys.path += [str(Path(__file__).parent.parent / folder) for folder in ("python", "calibration", "sim")]


@pytest.fixture(autouse=True)
def own_choices(monkeypatch, tmp_path):
    """Neither the user's choice of back end nor their self-test's result reaches a test."""
    monkeypatch.delenv("WARPVET_BACKEND", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
