"""CuTe DSL writes the hardware's tensor maps itself, and the simulator's have another layout."""

from warpvet import _native

_TILED = 2
_FLOATS_AS_TF32 = {7: 11, 8: 12}


def read_tensor_map(data: bytes) -> bytes | None:
    """None unless it is a tiled one, with no interleaving, element strides, packed elements or swizzle atoms."""
    whole = int.from_bytes(data, "little")

    def field(start: int, bits: int) -> int:
        return whole >> start & (1 << bits) - 1

    rank, element = field(68, 3) + 1, field(71, 4)
    if field(64, 4) != _TILED or rank > 5 or element > 10 or field(75, 2) or field(83, 2) or field(416, 15):
        return None
    # Each stride is in units of 16 bytes, and has four more bits further on.
    strides = [(field(96 + 32 * at, 32) | field(224 + 4 * at, 4) << 32) * 16 for at in range(rank - 1)]
    sizes = [field(256 + 32 * at, 32) + 1 for at in range(rank)]
    box = [field(440 + 8 * at, 8) + 1 for at in range(rank)]
    element = _FLOATS_AS_TF32.get(element, element) if field(80, 1) else element
    return _native.tensor_map(field(0, 64), sizes, strides, box, element, field(77, 2), bool(field(79, 1)))
