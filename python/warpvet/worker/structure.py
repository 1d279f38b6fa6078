"""Carries the structure of a given tensor over to new values, where no source says how it was made."""

import torch


def is_coded(example: torch.Tensor) -> bool:
    """A mask or a set of targets, whose few values are not free to change."""
    values = set(example.flatten()[:4096].unique().tolist())
    return len(values) == 2 and any(values == code for code in ({0, 1}, {-1, 1}, {0, -torch.inf}))


def with_structure_of(example: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    if example.dim() == 0 or example.size(-1) < 2:
        return values
    given = example.float()
    if given.min() >= 0 and bool(((given.sum(-1) - 1).abs() < 1e-3).all()):
        return values.softmax(-1)
    if example.dim() < 2 or example.size(-2) < 2 or bool((given == given.flatten()[0]).all()):
        return values
    if torch.equal(given, given.triu()):
        values = values.triu()
    if torch.equal(given, given.tril()):
        values = values.tril()
    if torch.equal(given, given.mT):
        values = values.triu() + values.triu(1).mT
    return values
