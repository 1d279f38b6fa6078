import os

import torch

from warpvet.protocol.messages import DeviceInfo
from warpvet.worker.devices.base import Device


class CpuDevice(Device):
    """It runs PyTorch, and no GPU kernel."""

    def __init__(self) -> None:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        torch.set_num_threads(min(4, max(1, len(os.sched_getaffinity(0)) // 2)))
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        super().__init__(DeviceInfo(kind="cpu", name="CPU", memory=memory), torch.device("cpu"))
