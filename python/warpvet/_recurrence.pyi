import enum
from collections.abc import Sequence

# An address, the number of a warpvet::ops::DType, a shape and strides. Lists of them are in the order of
# warpvet::ops::Inputs or Outputs.
_Described = tuple[int, int, Sequence[int], Sequence[int]] | None

class Chunking(enum.Enum):
    allowed = 0
    unproven = 1
    off = 2
    on_trial = 3

class Call:
    """`settings` has `member`, and the fields of warpvet::ops::Options. With no `capability` it runs on the host.

    `tables` are cu_seqlens, and with a pool of states ssm_state_indices and num_accepted_tokens too.
    A `place` is a Place of ops/_places.py. `saved` is an address and a size.
    """

    def __init__(
        self,
        inputs: Sequence[_Described],
        tables: Sequence[_Described],
        settings: object,
        capability: int | None,
        chunking: Chunking,
        /,
    ) -> None: ...
    @property
    def saved_rates(self) -> tuple[int, int, int, int, int]:
        """The saved bytes, as the fields of recurrence::ByteRates."""
    @property
    def slow_because(self) -> str: ...
    @property
    def warning(self) -> str: ...
    def forward(self, outputs: Sequence[_Described], saved: tuple[int, int], place: object, /) -> None: ...
    def backward(
        self, d_outputs: Sequence[_Described], d_inputs: Sequence[_Described], saved: tuple[int, int], place: object, /
    ) -> None: ...

def check_offsets(table: _Described, tokens: int, /) -> None: ...
def compressed_ptx(image: str, /) -> bytes: ...
def machine_code(image: str, /) -> bytes: ...
def describe_card(ordinal: int, /) -> tuple[int, str]: ...
def approval_file(capability: int, identity: str, /) -> str: ...
def awaits_self_test(capability: int, identity: str, /) -> bool: ...
