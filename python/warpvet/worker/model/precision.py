"""PyTorch's settings that change precision for the whole process."""

from typing import Any

import torch


def precision_flags() -> dict[str, Any]:
    # cuDNN's TF32 is left out: PyTorch's default has it on, so turning it on changes nothing for a user.
    return {
        "the TF32 flag of matmul": torch.backends.cuda.matmul.fp32_precision == "tf32",
        "the default dtype": torch.get_default_dtype(),
        "autocast": torch.is_autocast_enabled("cuda") or torch.is_autocast_enabled("cpu"),
    }


def changed_flags(before: dict[str, Any]) -> list[str]:
    return [name for name, value in precision_flags().items() if value != before[name]]
