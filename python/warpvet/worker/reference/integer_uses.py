"""Follows each input of integers through a run of the reference, to learn what it stands for."""

import dataclasses
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode

from warpvet.worker.devices.torch_internals import arguments_by_name
from warpvet.worker.model.operations import Operation, OperationMode, name_of, takes_only_a_shape, tensors_in
from warpvet.worker.model.results import Labelled

# Their results hold values of their first argument, unchanged.
_MOVES = {"clone", "_to_copy", "_unsafe_view", "cat", "stack", "repeat", "index", "index_select", "gather", "flip"}
_ALONG_AN_AXIS = ("gather", "scatter", "index_select", "index_add", "index_copy", "index_fill", "index_reduce")
_COUNT_FROM_THE_END = {"index", "index_put", "_index_put_impl", "take", "put", "index_fill"}
# The values on both sides of each comparison with a constant, as steps from that constant.
_COMPARISONS = {"eq": (0,), "ne": (0,), "lt": (-1, 0), "ge": (-1, 0), "le": (0, 1), "gt": (0, 1)}
_DEPEND_ON_SIGN = {"div", "floor_divide", "remainder", "fmod", "abs", "sign", "bitwise_right_shift", "__rshift_"}


@dataclasses.dataclass
class Use:
    is_read: bool = False
    # The length of the shortest axis that it indexes as it is.
    extent: int | None = None
    counts_from_the_end: bool = True
    # Something made from it chooses elements, bounds them, or is read by the host.
    is_position: bool = False
    depends_on_sign: bool = False
    special_values: list[int] = dataclasses.field(default_factory=list)


class IntegerUses(OperationMode):
    def __init__(self, inputs: Labelled) -> None:
        super().__init__()
        self.uses = {label: Use() for label in inputs}
        # For each buffer, the inputs that it comes from, and whether it holds their values unchanged.
        self._origins = {_key(tensor): {label: True} for label, tensor in inputs.items()}
        self.host_reads = _HostReads(self)

    def sources(self, tree: Any, unchanged: bool = False) -> list[Use]:
        return [self.uses[label] for label, same in self._origins_of(tree).items() if same or not unchanged]

    def run(self, operation: Operation, args: Any, kwargs: Any) -> Any:
        result = operation(*args, **kwargs)
        name, origins = name_of(operation), self._origins_of((args, kwargs))
        if operation.is_view or takes_only_a_shape(name) or not origins:
            return result
        for label in origins:
            self.uses[label].is_read = True
        self._note(name, args, arguments_by_name(operation, args, kwargs))
        kept = self._origins_of(args[0]) if name in _MOVES else {}
        for tensor in tensors_in(result):
            if not tensor.is_floating_point() and tensor.layout == torch.strided:
                self._origins[_key(tensor)] = dict.fromkeys(origins, False) | kept
        return result

    def _origins_of(self, tree: Any) -> dict[str, bool]:
        dense = (tensor for tensor in tensors_in(tree) if tensor.layout == torch.strided)
        return {label: same for tensor in dense for label, same in self._origins.get(_key(tensor), {}).items()}

    def _note(self, name: str, args: Any, named: dict[str, Any]) -> None:
        for indices, extent in _indexing(name, args):
            for use in self.sources(indices):
                use.is_position = True
            for use in self.sources(indices, unchanged=True):
                use.extent = min(extent, use.extent or extent)
                use.counts_from_the_end &= name in _COUNT_FROM_THE_END
                use.special_values += [named["ignore_index"]] if "ignore_index" in named else []
                use.special_values += [named["padding_idx"]] if named.get("padding_idx", -1) >= 0 else []
        for use in self.sources(args[0], unchanged=True) if args else ():
            use.special_values += _special_values(name, named)
        for mine, other in (args[:2], args[1::-1]) if name in ("eq", "ne") else ():
            # Beside a range of integers, as for a one-hot row, a value may lie just outside it.
            if torch.is_tensor(other) and not other.is_floating_point() and other.numel() and not self.sources(other):
                for use in self.sources(mine, unchanged=True):
                    use.special_values += [int(other.min()) - 1, int(other.max()) + 1]
        for use in self.sources(args):
            use.depends_on_sign |= name in _DEPEND_ON_SIGN
            use.is_position |= name in ("_local_scalar_dense", "repeat_interleave", "bincount")
            use.is_position |= name in _COMPARISONS and isinstance(args[1], torch.Tensor)


class _HostReads(TorchFunctionMode):
    """A tensor that is on the host already is read with no operation."""

    def __init__(self, uses: IntegerUses) -> None:
        super().__init__()
        self._uses = uses

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for use in self._uses.sources(args) if func in (torch.Tensor.tolist, torch.Tensor.numpy) else ():
            use.is_read = use.is_position = True
        return func(*args, **kwargs or {})


def _key(tensor: torch.Tensor) -> StorageWeakRef:
    return StorageWeakRef(tensor.untyped_storage())


def _indexing(name: str, args: Any) -> list[tuple[torch.Tensor, int]]:
    """Each tensor of indices among an operation's arguments, with the length of the axis that it indexes."""
    if name in ("index", "index_put", "_index_put_impl"):
        found, axis = [], 0
        for indices in args[1]:
            is_mask = indices is not None and indices.dtype == torch.bool
            found += [] if indices is None or is_mask else [(indices, args[0].size(axis))]
            axis += indices.dim() if is_mask else 1
        return found
    if name.startswith(_ALONG_AN_AXIS) and args[0].dim() > 0:
        return [(args[2], args[0].size(args[1]))]
    if name in ("embedding", "_embedding_bag", "_embedding_bag_forward_only"):
        return [(args[1], args[0].size(0))]
    if name in ("nll_loss_forward", "nll_loss2d_forward", "multi_margin_loss"):
        return [(args[1], args[0].size(min(1, args[0].dim() - 1)))]
    return [(args[1], args[0].numel())] if name in ("take", "put") else []


def _special_values(name: str, named: dict[str, Any]) -> list[int]:
    if name in _COMPARISONS and type(named.get("other")) is int:
        return [named["other"] + step for step in _COMPARISONS[name]]
    bounds = (("min", -1), ("max", 1)) if name.startswith("clamp") else ()
    return [named[bound] + step for bound, step in bounds if type(named.get(bound)) is int]
