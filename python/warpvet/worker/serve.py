"""A worker's main loop: one reply to each request."""

import os
import sys

from warpvet import _native
from warpvet.worker import Message
from warpvet.worker.candidate import Candidate
from warpvet.worker.clock import Clock
from warpvet.worker.device import Device
from warpvet.worker.failures import Obstacle, describe_trouble
from warpvet.worker.home import move_in
from warpvet.worker.oracle import Oracle
from warpvet.worker.queues import one_queue_will_do
from warpvet.worker.timed import Timed

_ROLES: dict[str, type[Oracle | Candidate | Timed]] = {"oracle": Oracle, "candidate": Candidate, "timed": Timed}


def serve(socket: int, folder: str) -> None:
    move_in(folder)
    channel = _native.Channel(socket)
    role: Oracle | Candidate | Timed | None = None
    while True:
        try:
            request = channel.receive()
            if request is None:
                return
            if role is None:
                role = _take_role(request, channel)
            reply: Message = getattr(role, request["op"])(request)
            del request
        except BaseException as error:
            reply = describe_trouble(error, role is not None and role.has_run_kernel)
        channel.send(reply)
        # Either may hold the last reference to gigabytes of device memory.
        del reply


def _take_role(opening: Message, channel: _native.Channel) -> Oracle | Candidate | Timed:
    clock = Clock(channel)
    os.environ.update(opening["environment"])
    os.environ["CUDA_DEVICE_MAX_CONNECTIONS"] = "1" if one_queue_will_do(opening) else "8"
    with clock.paused():
        try:
            device = Device(opening["device"], opening.get("arch"))
        except _native.CannotJudge as error:
            raise Obstacle(str(error)) from None
    channel.ordinal = device.ordinal
    sys.path.extend(path for path in opening["search_path"] if path not in sys.path)
    return _ROLES[opening["role"]](device, clock)
