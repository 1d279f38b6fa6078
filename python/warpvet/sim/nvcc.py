"""Compiles CUDA C++ to PTX."""

import importlib.util
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from warpvet._native import Unsupported, UsageError


def find_nvcc() -> str:
    wheels = importlib.util.find_spec("nvidia")
    folders = [os.path.join(root, "cu13", "bin") for root in (wheels and wheels.submodule_search_locations) or ()]
    found = shutil.which("nvcc") or shutil.which("nvcc", path=os.pathsep.join(folders))
    if found is None:
        raise Unsupported("CUDA C++ is compiled with nvcc, which was not found")
    return found


def compile_to_ptx(source: Path | str, arch: str, flags: Sequence[str]) -> str:
    """`source` is a file, or the text of one."""
    with tempfile.TemporaryDirectory() as folder:
        path = source.absolute() if isinstance(source, Path) else Path(folder, "kernel.cu")
        if isinstance(source, str):
            path.write_text(source, encoding="utf-8")
        target = Path(folder, "kernel.ptx")
        options = ["-x", "cu", "-ptx", "-lineinfo", "-std=c++20", f"-arch={arch}", *flags]
        command = [find_nvcc(), *options, "-o", str(target), str(path)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode != 0:
            raise UsageError(f"nvcc cannot compile {path.name}:\n{(done.stderr + done.stdout).strip()[:4000]}")
        return target.read_text(encoding="utf-8", errors="replace")
