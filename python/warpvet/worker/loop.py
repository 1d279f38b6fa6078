"""A worker's main loop: one reply to each request."""

import os
import sys

from warpvet.protocol.channel import Channel
from warpvet.protocol.messages import Open, Reply
from warpvet.worker.candidate.worker import Candidate
from warpvet.worker.clock import Clock
from warpvet.worker.devices.cuda.queues import choose_queues
from warpvet.worker.failures import describe_trouble
from warpvet.worker.home import move_in
from warpvet.worker.reference.worker import Oracle
from warpvet.worker.startup import open_device
from warpvet.worker.timing.worker import Timed

_Worker = Oracle | Candidate | Timed
_ROLES: dict[str, type[_Worker]] = {
    "oracle": Oracle,
    "candidate": Candidate,
    "timed_reference": Timed,
    "timed_kernel": Timed,
}


def serve(socket: int, folder: str) -> None:
    move_in(folder)
    channel = Channel(socket)
    worker: _Worker | None = None
    reply: Reply
    while True:
        try:
            request = channel.receive()
            if request is None:
                return
            if worker is None:
                assert isinstance(request, Open)
                worker = _take_role(request, channel)
            reply = worker.answer(request)
            del request
        except BaseException as error:
            reply = describe_trouble(error, worker is not None and worker.has_run_kernel)
        channel.send(reply)
        # The request and the reply may each hold the last reference to gigabytes of device memory.
        del reply


def _take_role(opening: Open, channel: Channel) -> _Worker:
    clock = Clock(channel)
    os.environ.update(opening.settings.environment)
    choose_queues(opening)
    with clock.paused():
        device = open_device(opening.settings.device, opening.settings.arch)
    channel.use_gpu(device.info.ordinal)
    sys.path.extend(path for path in opening.code.search_path if path not in sys.path)
    return _ROLES[opening.role](device, clock, opening)
