"""A worker's own folder, which is its home, its working folder and its place for caches."""

import errno
import functools
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from typing import Any

from warpvet.worker.languages.table import LANGUAGES

_VARIABLES = ("HOME", "TMPDIR", "XDG_CACHE_HOME", "CUDA_CACHE_PATH", "PYTORCH_KERNEL_CACHE_PATH")


def move_in(folder: str) -> None:
    os.chdir(folder)
    caches = [name for language in LANGUAGES for name in language.cache_variables]
    os.environ.update(dict.fromkeys([*_VARIABLES, *caches], folder))
    tempfile.tempdir = folder
    sys.dont_write_bytecode = True
    for name in ("rename", "replace"):
        setattr(os, name, _across_folders(getattr(os, name)))


def _across_folders(move: Callable[..., None]) -> Callable[..., None]:
    """Before Linux 5.19, Landlock lets no file move to another folder, as those in Triton's cache do."""

    @functools.wraps(move)
    def moved(src: Any, dst: Any, **options: Any) -> None:
        try:
            move(src, dst, **options)
        except OSError as error:
            if error.errno != errno.EXDEV or options:
                raise
            if os.path.isdir(src):
                shutil.copytree(src, dst, symlinks=True)
                shutil.rmtree(src)
            else:
                shutil.copy(src, dst)
                os.unlink(src)

    return moved
