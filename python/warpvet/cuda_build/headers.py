"""PyTorch's headers, precompiled once for each machine.

The judge builds them, and kernels may only read them, so that no kernel can change what another is compiled with.
"""

import fcntl
import hashlib
import importlib.metadata
import importlib.util
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import sysconfig
from pathlib import Path

from warpvet.folders import builds_root

# A worker finds the folder in this variable.
VARIABLE = "WARPVET_PRECOMPILED"
OUR_HEADERS = Path(__file__).parent / "include"
NAME = "precompiled.hpp"
_PLUGIN = Path(__file__).with_name("instantiate.cpp")


def compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX", "c++"))


def standard() -> str:
    """The flag that PyTorch builds extensions with. Its builders are read, since importing them starts the driver."""
    builders = Path(str(importlib.metadata.distribution("torch").locate_file("torch/utils/cpp_extension.py")))
    flags: list[str] = re.findall(r"-std=c\+\+\d+", builders.read_text(encoding="utf-8"))
    return statistics.mode(flags)


def precompile() -> Path | None:
    """Their folder, or None if they cannot be built. A build is then slower, and gives the same result."""
    torch = importlib.util.find_spec("torch")
    program = shutil.which(compiler()[0])
    if torch is None or torch.origin is None or program is None:
        return None
    include = Path(torch.origin).parent / "include"
    folders = include, include / "torch/csrc/api/include", sysconfig.get_path("include")
    flags = [standard(), "-fPIC", "-DTORCH_API_INCLUDE_EXTENSION_H", *(f"-isystem{one}" for one in folders)]
    header = (OUR_HEADERS / NAME).read_text()
    identity = f"{sys.version} {importlib.metadata.version('torch')} {os.stat(program).st_mtime} {flags} {header}"
    folder = builds_root().with_name("headers") / hashlib.sha256(identity.encode()).hexdigest()[:32]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder.with_suffix(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / f"{NAME}.gch").exists():
                (folder / NAME).write_text(header)
                command = [*compiler(), *flags, *_plugin_flags(folder), "-x", "c++-header", NAME, "-o", "unfinished"]
                subprocess.run(command, cwd=folder, check=True, capture_output=True)
                (folder / "unfinished").rename(folder / f"{NAME}.gch")
    except (OSError, subprocess.CalledProcessError):
        return None
    return folder.resolve()


def _plugin_flags(folder: Path) -> list[str]:
    """None for a compiler that cannot load the plugin, as any but GCC."""
    build = ["-shared", "-fPIC", str(_PLUGIN), "-o", "plugin.so"]
    load = ["-fplugin=./plugin.so", "-fsyntax-only", str(_PLUGIN)]
    runs = (subprocess.run([*compiler(), *one], cwd=folder, capture_output=True, check=False) for one in (build, load))
    return load[:1] if all(one.returncode == 0 for one in runs) else []
