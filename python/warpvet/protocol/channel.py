"""A worker's end of its socket. The judge's end, in C++, checks every field of what is sent to it."""

import dataclasses
import functools
import typing
from collections.abc import Callable
from typing import Any

from warpvet import _native
from warpvet.protocol.messages import Reply, Request

_REQUESTS = {kind.__name__: kind for kind in typing.get_args(Request)}


class Channel:
    def __init__(self, socket: int) -> None:
        self._native = _native.Channel(socket)

    def use_gpu(self, ordinal: int) -> None:
        """Large tensors arrive as memory on this GPU."""
        self._native.ordinal = ordinal

    def send(self, message: Reply) -> None:
        self._native.send({type(message).__name__: message})

    def receive(self) -> Request | None:
        """None once the judge has gone."""
        envelope = self._native.receive()
        if envelope is None:
            return None
        ((name, fields),) = envelope.items()
        request: Request = reader_for(_REQUESTS[name])(fields)
        return request


@functools.cache
def reader_for(kind: Any) -> Callable[[Any], Any]:
    """A function that turns dictionaries and lists into this type. An unknown or a missing field is an error."""
    if dataclasses.is_dataclass(kind):
        readers = {name: reader_for(hint) for name, hint in typing.get_type_hints(kind).items()}
        return functools.partial(_read_record, kind, readers)
    parts = typing.get_args(kind)
    if typing.get_origin(kind) is list:
        read_item = reader_for(parts[0])
        return lambda items: [read_item(item) for item in items]
    if type(None) in parts:
        read_present = reader_for(parts[0])
        return lambda value: None if value is None else read_present(value)
    return lambda value: value


def _read_record(kind: Any, readers: dict[str, Callable[[Any], Any]], fields: dict[str, Any]) -> Any:
    if fields.keys() != readers.keys():
        raise _native.Malformed(
            f"{kind.__name__} has unknown or missing fields: {sorted(fields.keys() ^ readers.keys())}"
        )
    return kind(**{name: read(fields[name]) for name, read in readers.items()})
