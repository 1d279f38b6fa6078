"""A problem made of a callable and example inputs, for assert_conforms."""

import pickle

import torch

from warpvet.worker.devices.torch_internals import tree_leaves, tree_map_only
from warpvet.worker.model.build import FunctionModule, load_callable
from warpvet.worker.model.operations import tensors_in
from warpvet.worker.model.structure import inherit_structure, is_coded, structure_of
from warpvet.worker.narrow_floats import PACKED
from warpvet.worker.reference.indices import bounding_extents, keep_in_bounds, resized_indices
from warpvet.worker.reference.problem import Sizes, Variation, argument_names


class ExampleProblem:
    """Dimensions of equal size move together, since nothing says which of them must."""

    def __init__(self, reference: bytes, examples: bytes) -> None:
        self._reference = reference
        self._examples = pickle.loads(examples)
        tensors = list(tensors_in(self._examples))
        asks = any(tensor.requires_grad for tensor in tensors)
        self.frozen = {
            index for index, one in enumerate(tensors) if (asks and not one.requires_grad) or _is_structured(one)
        }
        self._examples = tree_map_only(torch.Tensor, torch.Tensor.detach, self._examples)
        model = load_callable(reference)
        self.argument_names = argument_names(model.function if isinstance(model, FunctionModule) else model.forward)
        self.constructor_names: list[str] = []
        # A number among the arguments may repeat a dimension, and would not follow it.
        fixed = {1, 0} | {leaf for leaf in tree_leaves(self._examples) if isinstance(leaf, int)}
        extents = (extent for tensor in tensors_in(self._examples) for extent in tensor.shape)
        self.sizes = {f"size {extent}": extent for extent in extents if extent not in fixed}
        stated = {extent: extent for extent in self.sizes.values()}
        self.bounds = {
            index: [f"size {extent}" for extent in bounding_extents(one, stated)]
            for index, one in enumerate(tensors)
            if _is_index(one)
        }

    def at(self, sizes: Sizes) -> Variation:
        extents = {stated: sizes.get(name, stated) for name, stated in self.sizes.items()}
        return Variation(
            lambda: load_callable(self._reference),
            list,
            lambda: tree_map_only(torch.Tensor, lambda tensor: _resized(tensor, extents), self._examples),
        )


def _is_structured(example: torch.Tensor) -> bool:
    """Such an input is owed no gradient, also at a size that hides its structure."""
    return example.is_floating_point() and (is_coded(example) or bool(structure_of(example)))


def _is_index(example: torch.Tensor) -> bool:
    return example.dtype in (torch.int64, torch.int32) and example.numel() > 0


def _resized(example: torch.Tensor, extents: dict[int, int]) -> torch.Tensor:
    if example.dtype == PACKED:
        return _resized(example.view(torch.uint8), extents).view(PACKED)
    device = torch.get_default_device()
    shape = [extents.get(extent, extent) for extent in example.shape]
    is_index = _is_index(example)
    # This comes first, since it refuses sizes at which the indices cannot keep their structure.
    indices = resized_indices(example, shape, extents, only_check=device.type == "meta") if is_index else None
    if device.type == "meta":
        order = sorted(range(example.dim()), key=lambda axis: -example.stride()[axis])
        return torch.empty_permuted(shape, order, dtype=example.dtype)
    if indices is not None:
        return indices.to(device)
    tensor = example.to(device, copy=True)
    for axis, extent in enumerate(shape):
        if extent != tensor.size(axis):
            tensor = tensor.index_select(axis, torch.arange(extent) % tensor.size(axis))
    if example.is_floating_point() and tensor.shape != example.shape:
        for step in structure_of(example):
            tensor = step(tensor)
        inherit_structure(tensor, example)
    return keep_in_bounds(example, tensor, extents) if is_index else tensor
