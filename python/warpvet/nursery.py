"""Starts the warm parent of the workers, once in a process, and ends it when the process ends."""

import atexit
import os
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from warpvet import _native
from warpvet.folders import remove_folder

# No library may start a thread before the fork.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "CUBLAS_WORKSPACE_CONFIG": ":4096:8", "PYTHONUNBUFFERED": "1"}
# Each probe and each compilation would otherwise give its memory back, and fault it in again.
_MALLOC = {"mmap_threshold": 32 << 20, "trim_threshold": 128 << 20, "top_pad": 4 << 20, "hugetlb": 1}
_UNSET = ("TRITON_INTERPRET", "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "CUDA_LAUNCH_BLOCKING")


class Nursery:
    def __init__(self) -> None:
        # The parent removes this folder when its socket closes, so it goes even if this process is killed.
        self.folder = tempfile.mkdtemp(prefix="warpvet-")
        self._log = tempfile.TemporaryFile()
        self._owner = os.getpid()
        environment = {name: value for name, value in os.environ.items() if name not in _UNSET} | _ENVIRONMENT
        environment.setdefault("GLIBC_TUNABLES", ":".join(f"glibc.malloc.{key}={n}" for key, n in _MALLOC.items()))
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "warpvet.worker", str(theirs.fileno()), self.folder],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=environment | {"TMPDIR": self.folder, "PYTHONPATH": _search_path()},
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.native = _native.Nursery(ours.detach())
        self.has_served = False
        atexit.register(self.close)

    def is_usable(self) -> bool:
        return self._owner == os.getpid() and self._process.poll() is None

    def last_words(self) -> str:
        """Why the parent ended, if it has."""
        try:
            self._process.wait(2)
        except subprocess.TimeoutExpired:
            return ""
        self._log.seek(0)
        return "".join(self._log.read().decode(errors="replace").strip().splitlines()[-1:])

    def close(self) -> None:
        if self._owner != os.getpid():
            return
        self.native.close()
        if not self.has_served:
            # It may still be importing. Workers that it has started end when their own sockets close.
            self._process.kill()
        self._process.wait()
        remove_folder(self.folder)


def _search_path() -> str:
    """So that the parent finds this very package, however it was found here."""
    package = str(Path(__file__).parent.parent)
    inherited = [os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    return os.pathsep.join(inherited if "-packages" in package else [*inherited, package])


_lock = threading.Lock()
_shared: Nursery | None = None


def shared_nursery() -> Nursery:
    global _shared
    with _lock:
        if _shared is None or not _shared.is_usable():
            _shared = Nursery()
        return _shared
