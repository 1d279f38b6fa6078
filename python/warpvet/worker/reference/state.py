"""What a model may carry from one call to the next, although its tensors are put back before each."""

import torch

from warpvet.worker.model.instance import kept_tensors


def lasting_state(model: torch.nn.Module) -> object:
    """It changes if a call counts, fills a list, or makes a weight or a table that later calls will use."""
    attributes = [
        (prefix, name, len(value) if isinstance(value, list | dict | set) else repr(value))
        for prefix, module in model.named_modules()
        for name, value in vars(module).items()
        if isinstance(value, int | float | str | list | dict | set) and name != "training"
    ]
    return attributes, [name for name, *_ in kept_tensors(model)]
