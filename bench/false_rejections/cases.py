"""Gathers the kernels of the three sources."""

import importlib.util
import re
from typing import Any

from ledger import Ledger, Record
from verdicts import Pair

from false_rejections import gems, liger
from false_rejections.modules import Module


def _contract(module: Module, kernel: str) -> dict[str, Any]:
    """What PyTorch's guards let the compiled code see. Any other input is compiled anew."""
    sizes = [f"{name} >= 2" if module.is_dynamic else f"{name} == {module.sizes[name]}" for name in module.dimensions]
    contract: dict[str, Any] = {"dtypes": [module.dtype], "layouts": "dense", "requires": sizes}
    if re.search(r"\btl\.atomic_add\(", kernel):
        contract["accept"] = {"drift": "TorchInductor adds with atomics, unless it is asked to be deterministic"}
    return contract


def is_current(record: Record | None, module: Module) -> bool:
    return record is not None and record["problem"] == module.problem


def inductor_pairs(modules: list[Module], compiled: Ledger) -> list[Pair]:
    ready = [module for module in modules if is_current(compiled.records.get(module.name), module)]
    kernels = [compiled.records[module.name]["kernel"] for module in ready]
    return [Pair(one.name, one.problem, text, _contract(one, text)) for one, text in zip(ready, kernels, strict=True)]


def library_pairs() -> list[Pair]:
    """Of the libraries that are installed, or on PYTHONPATH."""
    pairs = []
    for library in liger, gems:
        if importlib.util.find_spec(library.PACKAGE):
            pairs += library.pairs()
        else:
            print(f"{library.PACKAGE} is not installed, so its {len(library.pairs())} kernels are left out")
    return pairs
