"""The warm parent: imports PyTorch once, then forks a worker for each request of the judge."""

import os
import sys

from warpvet import _native
from warpvet.folders import remove_folder


def main() -> None:
    socket, root = int(sys.argv[1]), sys.argv[2]
    birth = None
    try:
        from warpvet.worker.serve import serve
        from warpvet.worker.warmup import warm_up

        warm_up(root)
        birth = _native.serve_forks(socket)
    finally:
        if birth is None:
            remove_folder(root)
    if birth is not None:
        serve(*birth)
    os._exit(0)


main()
