"""Writes the expression that makes one input of a workload."""

import base64
import re
import zlib
from pathlib import Path

import safetensors

from warpvet.formats.tasks.definitions import Definition, Operand, Origin
from warpvet.formats.tasks.files import file_within, malformed, read_bytes

_MOST_STORED_MIB = 256
_STORED_TYPES = {"int64": "I64", "int32": "I32", "int16": "I16", "int8": "I8", "bool": "BOOL"}
_NUMBERS = {"bool": "True", "int": "1", "float": "0.5"}

# SOL-ExecBench gives some inputs a range by their names, and a kernel may count on it. `{}` is the normal draw.
_RANGES = {
    r"(.*_)?(r?std|var)\d*|variance|.*_variance": "{}.abs() + 0.1",
    r"(rope_)?(cos|sin)(_cached)?": "{}.cos()",
    r"A_cumsum": "({}.abs() * -0.05).cumsum(-1)",
    r"A_log|g": "-{}.abs()",
    r"(attn|attention|routing)_weights": "{}.softmax(-1)",
    r"(x|text|aspect_ratio|drop)_mask": "({} > 0)",
}


def shape_of(operand: Operand) -> str:
    """Of the tensor, in which fp4 is packed two to an element."""
    extents = [extent if str(extent).isidentifier() else str(int(extent)) for extent in operand.shape or ()]
    if operand.is_packed and extents:
        extents[-1] = f"{extents[-1]} // 2"
    return f"[{', '.join(map(str, extents))}]"


def dtype_of(operand: Operand) -> str:
    return "torch.float4_e2m1fn_x2" if operand.is_packed else f"torch.{operand.dtype}"


def drawn(name: str, definition: Definition, by_name: bool) -> str:
    operand = definition.inputs[name]
    shape, dtype = shape_of(operand), dtype_of(operand)
    if operand.shape is None:
        return next(number for kind, number in _NUMBERS.items() if kind in operand.dtype)
    if operand.is_packed:
        return f"torch.randint(0, 256, {shape}, dtype=torch.uint8).view({dtype})"
    if operand.dtype in _STORED_TYPES:
        bounds = {"bool": "0, 2", "int8": "-128, 128"}.get(operand.dtype, "-1024, 1024")
        return f"torch.randint({bounds}, {shape}, dtype={dtype})"
    values = f"torch.randn({shape})"
    if definition.op_type == "sampling" and name == "probs":
        values += ".softmax(-1)"
    elif by_name and not operand.dtype.startswith("float8"):
        values = _in_its_range(name, operand, values)
    return f"({values}).to({dtype})"


def _in_its_range(name: str, operand: Operand, values: str) -> str:
    shape = operand.shape or []
    if name in ("attention_mask", "causal_mask") and len(shape) > 1 and shape[-1] == shape[-2]:
        return (
            f"torch.full({shape_of(operand)}, torch.finfo({dtype_of(operand)}).min, dtype={dtype_of(operand)}).triu(1)"
        )
    if name == "attention_mask":
        return f"({values} > 0)"
    if form := next((form for pattern, form in _RANGES.items() if re.fullmatch(pattern, name)), None):
        return form.format(values)
    # A deep chain of products would otherwise overflow a half type.
    is_matrix = len(shape) > 1 and re.fullmatch(r"(weight|.*_(weights?|projs?|weight_matrix))\d*", name)
    return f"{values} / {shape_of(operand)}[-1] ** 0.5" if is_matrix else values


def is_kept(origin: Origin | None, operand: Operand) -> bool:
    """Stored integers are indices and lengths, which must stay as they are. Stored floats are drawn like any others."""
    return origin is not None and origin.type == "safetensors" and operand.dtype in _STORED_TYPES


def stored(name: str, origin: Origin, operand: Operand, root: Path, place: str) -> str:
    field = f"inputs.{name}"
    path = file_within(root, origin.path or "", root, place, f"{field}.path")
    content = read_bytes(path, _MOST_STORED_MIB)
    if content.startswith(b"version https://git-lfs"):
        raise malformed(place, f"{field}.path", f"{origin.path} is only a pointer; git lfs pull fetches its tensors")
    try:
        tensors = dict(safetensors.deserialize(content))
    except safetensors.SafetensorError as error:
        raise malformed(place, f"{field}.path", f"{origin.path} is not a safetensors file: {error}") from None
    if (tensor := tensors.get(origin.tensor_key or "")) is None:
        raise malformed(place, f"{field}.tensor_key", f"{origin.path} holds only {', '.join(sorted(tensors))}")
    if tensor["dtype"] != _STORED_TYPES[operand.dtype]:
        raise malformed(
            place, field, f"the stored tensor is {tensor['dtype']}, and the definition says {operand.dtype}"
        )
    packed = base64.b64encode(zlib.compress(bytes(tensor["data"])))
    return f"stored({packed!r}, {dtype_of(operand)}, {shape_of(operand)})"


STORED = """
def stored(packed, dtype, shape):
    import base64, zlib
    data = bytearray(zlib.decompress(base64.b64decode(packed)))
    values = torch.frombuffer(data, dtype=dtype) if data else torch.zeros(0, dtype=dtype)
    return values.view(shape).to(torch.get_default_device())
"""
