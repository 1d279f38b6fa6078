"""Starts the fork server of the workers, once in a process, and ends it when the process ends."""

import atexit
import os
import socket
import subprocess
import sys
import tempfile
import threading

from warpvet import _native
from warpvet.folders import remove_folder
from warpvet.sandbox.environment import for_fork_server


class ForkServer:
    def __init__(self) -> None:
        # The parent removes this folder when its socket closes, so it goes even if this process is killed.
        self.folder = os.path.realpath(tempfile.mkdtemp(prefix="warpvet-"))
        self._log = tempfile.TemporaryFile()
        self._owner = os.getpid()
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "warpvet.worker", str(theirs.fileno()), self.folder],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=for_fork_server(self.folder),
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.native = _native.ForkServer(ours.detach())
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
        self._log.close()
        remove_folder(self.folder)


_lock = threading.Lock()
_shared: ForkServer | None = None


def shared_fork_server() -> ForkServer:
    global _shared
    with _lock:
        if _shared is None or not _shared.is_usable():
            _shared = ForkServer()
        return _shared
