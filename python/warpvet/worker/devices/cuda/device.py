import torch

from warpvet import _native
from warpvet.protocol.messages import DeviceInfo
from warpvet.worker.devices.base import Device
from warpvet.worker.devices.cuda import streams
from warpvet.worker.devices.cuda.heap import GuardedHeap
from warpvet.worker.devices.heap import Heap
from warpvet.worker.devices.jobs import Fingerprints
from warpvet.worker.failures import Obstacle, gist
from warpvet.worker.hooks import require_hooks

_MOST_CACHED_BYTES = 1 << 29


class CudaDevice(Device):
    is_gpu = runs_kernels = True

    def __init__(self, ordinal: int) -> None:
        gpu = _native.describe_gpu(ordinal)
        if not torch.cuda.is_available():
            raise Obstacle("this PyTorch cannot use the GPU")
        require_hooks(f"{streams.HOOKS} torch.cuda:_device_count_nvml")
        # The driver has started, so PyTorch need not start NVML just to count the GPUs.
        vars(torch.cuda)["_device_count_nvml"] = lambda: -1
        info = DeviceInfo(
            kind="cuda",
            name=gpu["name"],
            memory=gpu["memory"],
            shared_memory_limit=gpu["shared_memory_limit"],
            arch=f"sm_{gpu['major']}{gpu['minor']}",
            ordinal=ordinal,
        )
        super().__init__(info, torch.device("cuda", ordinal))
        self._ordinal = ordinal
        self._started = False
        self._mark: torch.cuda.Event | None = None

    def make_heap(self) -> Heap:
        return GuardedHeap(self.info)

    def start(self, spins: bool = False) -> None:
        if self._started:
            return
        if not spins:
            _native.sleep_while_waiting(self._ordinal)
        torch.cuda.set_device(self._ordinal)
        Fingerprints([torch.zeros(1, device=self.place)])
        self.synchronize()
        self._started = True

    def current_stream(self) -> int:
        return streams.current_stream(self._ordinal)

    def handle_of(self, stream: torch.Stream) -> int:
        names = {name: getattr(stream, name) for name in ("stream_id", "device_index", "device_type")}
        return int(torch.cuda.Stream(**names).cuda_stream)

    def is_capturing(self) -> bool:
        return torch.cuda.is_current_stream_capturing()

    def synchronize(self) -> None:
        streams.synchronize()

    def keep_pace(self) -> None:
        earlier, self._mark = self._mark, torch.cuda.Event(blocking=True)
        self._mark.record()
        if earlier is not None:
            earlier.synchronize()

    def take_launch_error(self) -> str:
        try:
            # PyTorch asks for the last error only after a launch of its own.
            torch.empty(1, device=self.place).neg_()
        except RuntimeError as error:
            return gist(error)
        return ""

    def has_faulted(self) -> bool:
        try:
            if torch.cuda.is_initialized():
                self.synchronize()
        except RuntimeError:
            return True
        return False

    def free_cached_memory(self) -> None:
        # This takes a third of the time of torch.cuda.memory_reserved.
        if torch.cuda.memory_stats_as_nested_dict()["reserved_bytes"]["all"]["current"] > _MOST_CACHED_BYTES:
            torch.cuda.empty_cache()

    def seed(self, seed: int) -> None:
        super().seed(seed)
        if self._started:
            torch.cuda.default_generators[self._ordinal].manual_seed(seed)

    def random_state(self) -> object:
        return super().random_state(), torch.cuda.default_generators[self._ordinal].get_offset()
