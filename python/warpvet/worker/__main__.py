"""The fork server: imports PyTorch once, then forks a worker for each request of the judge."""

import os
import sys

from warpvet import _native
from warpvet.folders import remove_folder


def main() -> None:
    socket, root = int(sys.argv[1]), sys.argv[2]
    new_worker = None
    try:
        from warpvet.worker.loop import serve
        from warpvet.worker.startup import warm_up

        warm_up(root)
        new_worker = _native.serve_forks(socket)
    finally:
        if new_worker is None:
            remove_folder(root)
    if new_worker is not None:
        serve(*new_worker)
    os._exit(0)


main()
