"""Calls a model, and turns what it gives into labelled results. Both workers do it the same way."""

import dataclasses
import numbers
import weakref
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import torch

from warpvet import _native
from warpvet.protocol.messages import Probe, Result, Setup
from warpvet.worker.devices.base import Device
from warpvet.worker.devices.jobs import dtype_name, filled
from warpvet.worker.devices.torch_internals import without_dispatch_modes
from warpvet.worker.model.instance import Instance
from warpvet.worker.model.layouts import lay_out_gradient
from warpvet.worker.model.recipe import placeholders_in
from warpvet.worker.model.structure import is_coded, structure_of
from warpvet.worker.narrow_floats import is_narrow, is_ordinary_float

Labelled = dict[str, torch.Tensor]

# The name by which findings and contracts know the gradients that a backward is given.
INCOMING_GRADIENT = "grad_output"


def label_outputs(returned: Any) -> Labelled:
    tensors = list(_leaves(returned))
    return {"out": tensors[0]} if len(tensors) == 1 else {f"out{index}": one for index, one in enumerate(tensors)}


def _leaves(tree: Any) -> Iterator[torch.Tensor]:
    if isinstance(tree, torch.Tensor):
        yield tree
    elif isinstance(tree, numbers.Real):
        # A float from .item() has fp32's precision, whatever Python stores it in.
        yield torch.tensor(tree, device="cpu")
    elif isinstance(tree, Mapping):
        yield from _leaves([tree[key] for key in sorted(tree, key=str)])
    elif dataclasses.is_dataclass(tree):
        yield from _leaves([getattr(tree, field.name) for field in dataclasses.fields(tree)])
    elif isinstance(tree, list | tuple):
        for branch in tree:
            yield from _leaves(branch)


def gradient_leaves(
    instance: Instance, inputs: Labelled, arguments: list[Any], setup: Setup, left_out: str
) -> Labelled:
    """Replaces each float input by a copy with its strides, which unlike a leaf may be changed in place."""
    leaves = {}
    for (label, tensor), placeholder in zip(inputs.items(), placeholders_in(arguments), strict=True):
        # A kernel for triangular matrices owes no gradient for the zeros, nor one for targets any at all.
        if (
            placeholder.differentiable
            and label != left_out
            and is_ordinary_float(tensor)
            and not is_coded(tensor)
            and not structure_of(tensor)
        ):
            leaves[f"grad of {label}"] = tensor.requires_grad_()
            has_gaps = all(tensor.stride()) and tensor.nbytes < tensor.untyped_storage().nbytes()
            inputs[label] = (
                tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor) if has_gaps else tensor.clone()
            )
    for one in setup.differentiated:
        if one.label == f"grad of {left_out}":
            instance.freeze(one.slot)
    leaves |= {one.label: instance.current(one.slot) for one in setup.differentiated}
    return {label: leaf for label, leaf in leaves.items() if leaf.requires_grad and not is_narrow(leaf.dtype)}


def incoming_gradients(outputs: Labelled, probe: Probe) -> Labelled:
    """A random weighting of the outputs that take a gradient. It is the same under every variant of the reference."""
    with without_dispatch_modes():
        return {
            label: lay_out_gradient(
                filled(output.shape, output.device, _native.random_bits(~probe.seed % 2**64, index)).to(output.dtype),
                probe.gradient_layout,
            )
            for index, (label, output) in enumerate(outputs.items())
            if output.requires_grad and not is_narrow(output.dtype) and label != probe.left_out
        }


def gradients(
    outputs: Labelled, leaves: Labelled, incoming: Labelled, retain_graph: bool = False
) -> dict[str, torch.Tensor | None]:
    """Empty if nothing can be differentiated."""
    if not incoming or not leaves:
        return {}
    ends = [outputs[label] for label in incoming]
    with torch.autograd.set_multithreading_enabled(False):
        found = torch.autograd.grad(
            ends, list(leaves.values()), list(incoming.values()), retain_graph=retain_graph, allow_unused=True
        )
    return dict(zip(leaves, found, strict=True))


def returned_slots(instance: Instance, setup: Setup, only: Collection[int] | None = None) -> Labelled:
    values = {one.label: instance.current(one.slot) for one in setup.returned if only is None or one.slot in only}
    return {label: value for label, value in values.items() if isinstance(value, torch.Tensor)}


def _address(tensor: torch.Tensor) -> int:
    plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    return tensor.untyped_storage().data_ptr() if plain and not tensor.is_meta else 0


class Exporter:
    """Keeps the last call's outputs alive, so that an output at the same address is truly shared."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._earlier: list[torch.Tensor] = []

    def release(self) -> bool:
        """Lets go of the last outputs, apart from those that someone else still holds. Says whether there are any."""
        storages = [weakref.ref(tensor.untyped_storage()) for tensor in self._earlier]
        self._earlier = []
        held = [storage for one in storages if (storage := one()) is not None]
        self._earlier = [torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage) for storage in held]
        return bool(held)

    def export(self, outputs: Labelled, others: Labelled, inputs: Labelled) -> list[Result]:
        owners = {_address(tensor): "an earlier result" for tensor in self._earlier}
        owners |= {_address(tensor): f"input {label}" for label, tensor in inputs.items()}
        owners.pop(0, None)
        aliases = {label: owners.get(_address(one)) for label, one in outputs.items()}
        self._earlier = [one.detach() for one in outputs.values() if _address(one) and one.numel() < 1 << 24]
        real = {label: one for label, one in (outputs | others).items() if not one.is_meta}
        copies = dict(zip(real, self._device.export(list(real.values())), strict=True))
        return [
            Result(
                label=label,
                dtype=dtype_name(tensor.dtype),
                tensor=copies.get(label),
                aliases=aliases.get(label) or "",
                foreign_device="" if self._device.holds(tensor) else str(tensor.device),
                subclass="" if type(tensor) in (torch.Tensor, torch.nn.Parameter) else type(tensor).__name__,
            )
            for label, tensor in (outputs | others).items()
        ]
