"""Shows one fault of the kernel.py beside this file, on a GPU and with PyTorch alone."""

import importlib
from pathlib import Path

import torch


def moved(tensor: torch.Tensor, device: str) -> torch.Tensor:
    """A plain move would make a view dense."""
    whole = tensor.new_empty(0).set_(tensor.untyped_storage()).to(device)
    return whole.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).detach()


def answer(model: torch.nn.Module, device: str) -> dict[str, torch.Tensor]:
    saved = torch.load(Path(__file__).parent / "tensors.pt")
    saved = {name: [moved(one, device) for one in saved[name]] for name in ("inputs", "weights", "incoming")}
    for weight, given in zip(model.parameters(), saved["weights"], strict=True):
        weight.data = given
    floats = [one for one in [*saved["inputs"], *model.parameters()] if one.is_floating_point()]
    for one in floats:
        one.requires_grad_(bool(saved["incoming"]))
    found = model(*saved["inputs"])
    outputs = list(found) if isinstance(found, tuple) else [found]
    groups = {"output": outputs, "input": saved["inputs"]}
    if saved["incoming"]:
        groups["gradient"] = torch.autograd.grad(outputs, floats, saved["incoming"], materialize_grads=True)
    return {f"{name} {at}": one.detach().cpu() for name, group in groups.items() for at, one in enumerate(group)}


def main() -> None:
    saved = torch.load(Path(__file__).parent / "tensors.pt")
    kernel, name = importlib.import_module("kernel").ModelNew, saved["result"]
    found = answer(kernel(*saved["arguments"]), "cuda")[name]
    if saved["drifts"]:
        for _ in range(20):
            again = answer(kernel(*saved["arguments"]), "cuda")[name]
            assert torch.allclose(found, again, 0, 0, equal_nan=True), f"{name} differs from run to run"
    else:
        expected = answer(importlib.import_module("problem").Model(*saved["arguments"]), "cpu")[name]
        torch.testing.assert_close(found, expected, equal_nan=True, msg=lambda text: f"{name}: {text}")


if __name__ == "__main__":
    main()
