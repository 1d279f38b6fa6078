"""Speeds up the small C module that Triton builds for each signature of a kernel, which is mostly headers."""

import contextlib
import os
import shutil
import subprocess
import sysconfig

import triton.runtime.build
from triton.backends.nvidia import driver

_FLAGS = ["-O0", "-fPIC"]


def precompile_headers(folder: str) -> None:
    compiler = shutil.which(os.environ.get("CC", "gcc"))
    if compiler is None or not hasattr(triton.runtime.build, "_build"):
        return
    header = os.path.join(folder, "launcher.h")
    with open(header, "w") as file:
        file.write('#define PY_SSIZE_T_CLEAN\n#include "cuda.h"\n#include <Python.h>\n')
    includes = [f"-I{path}" for path in (*getattr(driver, "include_dirs", ()), sysconfig.get_path("include"))]
    with contextlib.suppress(subprocess.CalledProcessError):
        subprocess.run([compiler, *_FLAGS, *includes, header], check=True, capture_output=True)
        build = triton.runtime.build._build

        def quick_build(name: str, *args: object, **kwargs: object) -> object:
            if name == "__triton_launcher" and not kwargs and isinstance(args[-1], list):
                args = (*args[:-1], [*args[-1], *_FLAGS, "-include", header])
            return build(name, *args, **kwargs)

        triton.runtime.build._build = quick_build
