"""A built model whose tensors can be described, replaced, cast and put back."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Collection, Hashable, Iterator
from typing import Any

import torch

from warpvet.protocol import messages
from warpvet.protocol.messages import Refill, SlotRole
from warpvet.worker.devices.jobs import Fingerprints, filled
from warpvet.worker.model.uploads import moved_together
from warpvet.worker.narrow_floats import PACKED, is_ordinary_float, restored

_MOST_KEPT = 6
# Beside the newest. Two dozen workers may share a GPU.
_MOST_KEPT_BYTES = 1 << 30


@dataclasses.dataclass
class Slot:
    name: str
    role: SlotRole
    owner: dict[str, Any]
    key: str
    tensor: torch.Tensor
    # A copy of what it held when the model was built.
    master: torch.Tensor


def kept_tensors(model: torch.nn.Module) -> Iterator[tuple[str, SlotRole, dict[str, Any], str]]:
    """The name, role, dictionary and key of each tensor in a model."""
    seen = set()
    for prefix, module in model.named_modules():
        owners: dict[SlotRole, Any] = {
            "parameter": module._parameters,
            "buffer": module._buffers,
            "attribute": vars(module),
        }
        for role, owner in owners.items():
            for key, value in owner.items():
                if isinstance(value, torch.Tensor) and not torch.nn.parameter.is_lazy(value) and id(value) not in seen:
                    seen.add(id(value))
                    yield f"{prefix}.{key}".removeprefix("."), role, owner, key


def _has_floats(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and tensor.dtype != PACKED and tensor.numel() > 0 and not tensor.is_meta


def _read_together(tensors: list[torch.Tensor]) -> list[list[float]]:
    """With one wait for the GPU."""
    place = next((one.device for one in tensors if not one.is_cpu), "cpu")
    return torch.stack([one.to(place) for one in tensors]).tolist() if tensors else []


class Instance:
    def __init__(
        self,
        model: torch.nn.Module,
        device: torch.device,
        refills: list[Refill],
        loaded: dict[str, torch.Tensor] | None = None,
    ) -> None:
        if device.type == "cuda":
            for weight, moved in moved_together(model.parameters(), device):
                weight.data = moved
            copies = {id(one): moved for one, moved in moved_together((loaded or {}).values(), device)}
            loaded = {name: copies.get(id(one), one) for name, one in (loaded or {}).items()}
        # The driver has read each weight before its copy returns.
        self.model = model.to(device, non_blocking=True) if device.type == "cuda" else model.to(device)
        if loaded:
            types = {name: one.dtype for name, one in model.state_dict().items() if torch.is_tensor(one)}
            model.load_state_dict({name: restored(one, types.get(name)) for name, one in loaded.items()}, strict=False)
        self.slots = [
            Slot(name, role, owner, key, owner[key], owner[key].detach().clone())
            for name, role, owner, key in kept_tensors(model)
        ]
        for refill in refills:
            master = self.slots[refill.slot].master
            master.copy_(
                filled(master.shape, master.device, refill.stream, "uniform", refill.high - refill.low, refill.low)
            )
        self._types: tuple[torch.dtype, ...] | None = None
        self._stale: set[int] = set()
        self._frozen: list[torch.Tensor] = []
        self._before = Fingerprints([])

    @functools.cached_property
    def description(self) -> list[messages.Slot]:
        masters = [slot.master for slot in self.slots]
        contents, exact = Fingerprints(masters, "contents"), Fingerprints(masters)
        floats = [i for i, one in enumerate(masters) if _has_floats(one)]
        ranges = _read_together([torch.stack(masters[index].float().aminmax()) for index in floats])
        bounds = dict(zip(floats, ranges, strict=True))
        saved = self.model.state_dict(keep_vars=True)
        return [
            messages.Slot(
                name=slot.name,
                shape=list(slot.master.shape),
                role=slot.role,
                is_float=index in bounds,
                # One random number is not a constant, but it cannot be told from one.
                constant=bounds[index][0] if index in bounds and bounds[index][0] == bounds[index][1] else None,
                contents=contents.values[index],
                bytes=exact.values[index],
                in_state_dict=saved.get(slot.name) is slot.tensor,
            )
            for index, slot in enumerate(self.slots)
        ]

    def restore(self, types: tuple[torch.dtype, ...], foreign: Collection[int] = (), move: bool = False) -> None:
        """Puts every tensor back as it was built, cast through `types` in turn, and where it is if that can be done.

        The `foreign` ones are the candidate's own business, such as a cache, and keep what it writes to them.
        With `move`, a model that has not been used yet gets new memory.
        """
        while self._frozen:
            self._frozen.pop().requires_grad_()
        first = self._types is None
        stale = set(range(len(self.slots))) if types != self._types else self._stale
        for index in stale:
            slot = self.slots[index]
            if index in foreign and (slot.role == "attribute" or not first):
                continue
            value, tensor = slot.master, slot.tensor
            for dtype in types if is_ordinary_float(value) else ():
                value = value.to(dtype)
            fits = (tensor.dtype, tensor.shape, tensor.stride()) == (value.dtype, value.shape, value.stride())
            if fits and not (move and first):
                tensor.detach().copy_(value)
            else:
                tensor.data = value.clone() if value is slot.master else value
            slot.owner[slot.key] = tensor
        # Putting a slot back gives it the fingerprint that it had, unless it is foreign and was left.
        if types != self._types or any(index in foreign for index in stale):
            self._before = self.fingerprints()
        self._types, self._stale = types, set()

    def freeze(self, index: int) -> None:
        """It takes no gradient until the next `restore`."""
        if (tensor := self.current(index)).requires_grad and tensor.is_leaf:
            self._frozen.append(tensor.requires_grad_(False))

    def accept_changes(self) -> None:
        """Until the next `restore`, changes are measured from what it holds now."""
        self._before, self._types = self.fingerprints(), None

    def invalidate(self) -> None:
        self._stale = set(range(len(self.slots)))

    def current(self, index: int) -> Any:
        return self.slots[index].owner.get(self.slots[index].key)

    def find_changes(self, now: Fingerprints) -> list[int]:
        """The slots that hold other values than after `restore`."""
        changed = now.changes_since(self._before)
        self._stale.update(changed)
        return changed

    def fingerprints(self) -> Fingerprints:
        values = map(self.current, range(len(self.slots)))
        return Fingerprints([value if isinstance(value, torch.Tensor) else torch.empty(0) for value in values])


class Instances:
    """Keeps the few models that were used most recently."""

    def __init__(self) -> None:
        self._kept: collections.OrderedDict[Hashable, Instance] = collections.OrderedDict()

    def get(self, key: Hashable, build: Callable[[], Instance]) -> Instance:
        if key not in self._kept:
            while len(self._kept) >= _MOST_KEPT or self._bytes() > _MOST_KEPT_BYTES:
                self._kept.popitem(last=False)
            self._kept[key] = build()
        self._kept.move_to_end(key)
        return self._kept[key]

    def _bytes(self) -> int:
        slots = (slot for instance in self._kept.values() for slot in instance.slots)
        return sum(slot.master.nbytes + slot.tensor.nbytes for slot in slots)
