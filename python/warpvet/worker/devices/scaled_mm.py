"""Where PyTorch keeps its fp8 product, whose name is private although every fp8 reference calls it."""

from collections.abc import Callable

import torch

library_scaled_mm = torch._scaled_mm


def replace_scaled_mm(replacement: Callable[..., torch.Tensor]) -> None:
    torch._scaled_mm = replacement
