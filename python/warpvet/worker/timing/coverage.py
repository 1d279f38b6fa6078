"""How much of a call's work on the GPU is the candidate's own, by PyTorch's profiler."""

from collections.abc import Callable

from torch import profiler
from torch.autograd import DeviceType

from warpvet.protocol.messages import Coverage


def profile_call(call: Callable[[], object]) -> Coverage:
    with profiler.profile(activities=[profiler.ProfilerActivity.CPU, profiler.ProfilerActivity.CUDA]) as profile:
        call()
    events = profile.events() or []
    every = [event.time_range.elapsed_us() for event in events if event.device_type == DeviceType.CUDA]
    library = [kernel.duration for event in events if event.name.startswith("aten::") for kernel in event.kernels]
    return Coverage(
        kernels=len(every),
        own_kernels=max(0, len(every) - len(library)),
        nanoseconds=round(1000 * sum(every)),
        own_nanoseconds=max(0, round(1000 * (sum(every) - sum(library)))),
    )
