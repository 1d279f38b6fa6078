import json
import subprocess
import sys
from pathlib import Path

import broken_build
import pytest
from breaks import BREAKS


@pytest.mark.parametrize("file", sorted({one.file for one in BREAKS.values()}))
def test_every_break_still_fits_the_source(file):
    wanted = sum(one.file == file for one in BREAKS.values())
    assert broken_build.with_breaks(file).count("chosen_break() ==") == wanted


@pytest.mark.slow
def test_every_break_is_noticed(tmp_path):
    results = tmp_path / "results.json"
    script = Path(__file__).with_name("broken_run.py")
    subprocess.run([sys.executable, script, broken_build.build(tmp_path), results], check=True)
    found = json.loads(results.read_text())
    assert not any(found["unbroken"].values()), "cases fail with no break chosen"
    assert found["noticed"].keys() == BREAKS.keys()
    missed = [(name, prefix) for name, cases in found["noticed"].items() for prefix in cases if not cases[prefix]]
    assert not missed
