"""Takes apart the arguments that keep tensors in objects, such as a dataclass or a cache, and makes them anew."""

import dataclasses
import types
from typing import Any

import torch

from warpvet.worker.devices.torch_internals import register_pytree_node, tree_leaves, tree_map

_PLAIN_MAKERS: tuple[object, ...] = (object.__new__, types.SimpleNamespace.__new__)


class _Attributes(dict[str, Any]):
    """An object of the class `kind`, in a form that is searched for tensors as any dictionary is."""

    kind: Any

    @classmethod
    def of(cls, kind: type, items: Any) -> "_Attributes":
        attributes = cls(items)
        attributes.kind = kind
        return attributes


register_pytree_node(
    _Attributes,
    lambda attributes: (list(attributes.values()), (attributes.kind, tuple(attributes))),
    lambda values, context: _Attributes.of(context[0], zip(context[1], values, strict=True)),
)


def open_objects(tree: Any, owners: frozenset[int] = frozenset()) -> Any:
    """`owners` are the objects that `tree` lies in."""

    def opened(leaf: Any) -> Any:
        if id(leaf) in owners:
            raise ValueError(f"an input of the class {type(leaf).__name__} refers to itself")
        attributes = _attributes_of(leaf)
        if not _holds_tensors(attributes, {id(leaf)}):
            return leaf
        return _Attributes.of(type(leaf), open_objects(attributes, owners | {id(leaf)}))

    return tree_map(opened, tree)


def close_objects(tree: Any) -> Any:
    """Each call gets objects of its own, so what one call changes in them, such as a count, reaches no other."""

    def closed(leaf: Any) -> Any:
        if not isinstance(leaf, _Attributes):
            return leaf
        made = leaf.kind.__new__(leaf.kind)
        for name, value in close_objects(dict(leaf)).items():
            object.__setattr__(made, name, value)
        return made

    return tree_map(closed, tree, is_leaf=lambda node: isinstance(node, _Attributes))


def _attributes_of(value: Any) -> dict[str, Any]:
    """Empty unless they are all that there is to it."""
    if type(value).__new__ not in _PLAIN_MAKERS:
        return {}
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    return {field.name: getattr(value, field.name) for field in fields} | getattr(value, "__dict__", {})


def _holds_tensors(tree: Any, seen: set[int]) -> bool:
    unseen = {id(leaf): leaf for leaf in tree_leaves(tree) if id(leaf) not in seen}
    seen.update(unseen)
    return any(torch.is_tensor(leaf) or _holds_tensors(_attributes_of(leaf), seen) for leaf in unseen.values())
