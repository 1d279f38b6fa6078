"""What the C++ library needs of PyTorch to run a call: threads, or a stream and memory."""

from collections.abc import Sequence

import torch
from torch import Tensor


class Place:
    def __init__(self, device: torch.device) -> None:
        self.device = device

    @property
    def threads(self) -> int:
        return torch.get_num_threads()

    @property
    def stream(self) -> tuple[int, int] | None:
        ordinal = self.device.index
        # As Triton asks for it, in a tenth of the time that a Stream object takes.
        return (ordinal, torch._C._cuda_getCurrentRawStream(ordinal)) if self.device.type == "cuda" else None

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        return torch.empty(size=shape, dtype=dtype, device=self.device)

    def workspace(self, size: int) -> tuple[int, int]:
        """PyTorch may give it out again while the kernels run, but only to later work on the same stream."""
        self._workspace = self.empty((size,), torch.uint8)
        return self._workspace.data_ptr(), size
