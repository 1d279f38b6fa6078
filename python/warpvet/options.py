import dataclasses
import math
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

from warpvet import _native
from warpvet._native import UsageError
from warpvet.contract import WORDS, Contract, read_words
from warpvet.contract.words import STATED_DTYPES, listed, names_in
from warpvet.machine import usable_memory
from warpvet.protocol.messages import PolicyNames

ARCHS = ("sm_90a", "sm_100a")


def simulated_arch(gpu: str) -> str:
    """The one that stands for a GPU's architecture."""
    return ARCHS[1] if gpu.startswith("sm_10") else ARCHS[0]


def _default_memory() -> float:
    return min(32.0, usable_memory() / 2**31)


def _paths(given: Any) -> list[str]:
    for item in (items := listed(given)):
        if not isinstance(item, str | os.PathLike) or not os.path.exists(os.path.expanduser(item)):
            raise UsageError(f"allow_read takes files and folders that exist, not {item!r}")
    return [os.path.abspath(os.path.expanduser(item)) for item in items]


@dataclasses.dataclass
class Options:
    device: str = "auto"
    profile: str = "default"
    allow: str | Iterable[str] | None = None
    deny: str | Iterable[str] | None = None
    gates: str | Iterable[str] | None = None
    seed: int = 0
    timeout: float = 30.0
    # Far more than a right kernel takes, even one that nvcc compiles for each probe on a slow machine.
    time_limit: float = 7200.0
    memory: float = dataclasses.field(default_factory=_default_memory)
    fail_fast: bool = False
    arch: str | None = None
    max_size: float | None = None
    time: int = 0
    pass_env: Sequence[str] = ()
    allow_read: Sequence[str] = ()
    # The words of a contract. None leaves one to the problem's CONTRACT, and then to `project`.
    level: str | None = None
    fixed: Any = None
    may_overwrite: Any = None
    dtypes: Any = None
    layouts: Any = None
    skip: Any = None
    requires: Any = None
    int_tolerance: int | None = None
    accept: Any = None
    project: Contract = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, given: dict[str, Any]) -> "Options":
        known = [field.name for field in dataclasses.fields(cls)]
        for name in given.keys() - known:
            raise UsageError(f"unknown option '{name}'; the options are {', '.join(known[:-1])}")
        return cls(**given)

    def __post_init__(self) -> None:
        self.device, self.profile, self.fail_fast = str(self.device), str(self.profile), bool(self.fail_fast)
        if not re.fullmatch(r"auto|sim|cpu|cuda(:[0-9]{1,4})?", self.device):
            raise UsageError(f"unknown device '{self.device}'; the devices are auto, sim, cpu, cuda and cuda:N")
        if self.arch is not None and self.arch not in ARCHS:
            raise UsageError(f"unknown architecture {self.arch!r}; the simulator has {' and '.join(ARCHS)}")
        if self.arch is not None and self.device not in ("auto", "sim"):
            raise UsageError(f"an architecture is chosen for the simulator, and the device is {self.device}")
        if not isinstance(self.seed, int) or isinstance(self.seed, bool) or not 0 <= self.seed < 2**62:
            raise UsageError(f"the seed must be a whole number from 0 to 2^62, not {self.seed!r}")
        if not isinstance(self.time, int) or isinstance(self.time, bool) or not 0 <= self.time <= 1000:
            raise UsageError(f"time must be a whole number of calls from 0 to 1000, not {self.time!r}")
        for name, unit in (("timeout", "seconds"), ("time_limit", "seconds"), ("memory", "GiB"), ("max_size", "GiB")):
            amount = getattr(self, name)
            if name == "max_size" and amount is None:
                continue
            if not isinstance(amount, int | float) or not math.isfinite(amount) or not 0 < amount <= 1e6:
                raise UsageError(f"{name} must be a number of {unit} above 0 and at most a million, not {amount!r}")
            setattr(self, name, float(amount))
        named_none = self.gates is not None and not (gates := names_in(self.gates))
        if named_none:
            raise UsageError("the list of gates is empty")
        self.gates = None if self.gates is None else [gate.upper() for gate in gates]
        self.allow, self.deny = names_in(self.allow), names_in(self.deny)
        self.pass_env, self.allow_read = names_in(self.pass_env), _paths(self.allow_read)
        for name in self.pass_env:
            if not name.isidentifier():
                raise UsageError(f"pass_env takes the names of variables, and no values: {name.partition('=')[0]!r}")
        vars(self).update(self.declared())
        self.project = read_words(self.project)
        _native.validate_policy(self.policy(self.project | self.declared()))

    def declared(self) -> Contract:
        return read_words({word: getattr(self, word) for word in WORDS})

    def policy(self, contract: Contract) -> PolicyNames:
        lists: dict[str, Any] = {name: names_in(getattr(self, name)) for name in ("allow", "deny", "gates")}
        words: dict[str, Any] = {
            word: contract[word] for word in ("level", "skip", "dtypes", "layouts", "accept") if word in contract
        }
        if "dtypes" in words:
            # The policy always covers the stated dtypes, and no probe casts to float64, so naming that adds none.
            words["dtypes"] = ["float64" if name == STATED_DTYPES else name for name in words["dtypes"]]
        return PolicyNames(profile=self.profile, **lists | words)
