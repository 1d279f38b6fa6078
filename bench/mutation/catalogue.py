"""The right kernels that are mutated, and which of them are held out."""

import dataclasses
import hashlib
import random
import re
from pathlib import Path

_HERE = Path(__file__).parent
_TESTS = _HERE.parent.parent / "tests"
# A folder of the tests, a right kernel in it, and its problem.
_BORROWED = [
    ("cases", "row_sum_reverse_split", "row_sum"),
    ("cases", "linear_ieee_renamed", "linear"),
    ("cases", "softmax_online", "softmax"),
    ("cases", "cumsum_size_limit", "cumsum"),
    ("cases", "causal_mask_neg_inf", "causal_mask"),
    ("cases", "row_max_autotuned", "row_max"),
    ("field", "empty_group_right", "empty_group"),
    ("field", "ignore_index_right", "ignore_index"),
    ("field", "neg_index_right", "neg_index"),
    ("field", "argmax_tie_right", "argmax_tie"),
    ("field", "masked_block_right", "masked_block"),
    ("field", "scalar_arg_right", "scalar_arg"),
    ("field", "int8_trunc_right", "int8_trunc"),
    ("field", "grad_config_right", "grad_config"),
]


@dataclasses.dataclass(frozen=True)
class Parent:
    name: str
    problem: str
    kernel: str

    def __str__(self) -> str:
        return self.name

    @property
    def has_backward(self) -> bool:
        return "def backward(" in self.kernel

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256((self.problem + self.kernel).encode()).hexdigest()[:12]


def _own(path: Path) -> Parent:
    """Such a file has the kernel, and then its problem."""
    kernel, start, problem = path.read_text().partition("\n\nclass Model(")
    imports = re.findall(r"^(?:import|from) torch.*\n", kernel, re.MULTILINE)
    return Parent(path.stem, "".join([*imports, start, problem]), kernel)


def _borrowed(folder: str, kernel: str, problem: str) -> Parent:
    paths = _TESTS / folder / "problems" / f"{problem}.py", _TESTS / folder / "kernels" / f"{kernel}.py"
    return Parent(kernel, *(path.read_text() for path in paths))


def read_parents() -> dict[str, Parent]:
    parents = [*map(_own, sorted((_HERE / "parents").glob("*.py"))), *(_borrowed(*one) for one in _BORROWED)]
    return {parent.name: parent for parent in parents}


def held_out(names: list[str], seed: int) -> set[str]:
    """A third of them. Each name has its own draw, so that a new parent moves at most one other."""
    return set(sorted(names, key=lambda name: random.Random(f"{seed} {name}").random())[: len(names) // 3])
