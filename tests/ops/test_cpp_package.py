import os
import subprocess
import sys

import pytest
from support import TESTS


@pytest.mark.slow
def test_another_project_finds_the_library_and_runs_the_example(tmp_path):
    environment = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}

    def run(*command):
        done = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=tmp_path, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    # The kernels would take minutes to compile again.
    run("cmake", "-GNinja", "-S", TESTS.parent, "-B", "library", "-DWARPVET_GPU=OFF")
    run("cmake", "--build", "library")
    run("cmake", "--install", "library", "--prefix", "prefix")
    run(
        "cmake",
        "-GNinja",
        "-S",
        TESTS.parent / "examples/cpp",
        "-B",
        "example",
        f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix",
    )
    run("cmake", "--build", "example")
    assert run("example/recall") == "o = 5 5 9\ndv = 2 0 1\n"
