"""Chooses where a call runs. The choice is a string, so that a compiled graph and a backward keep their forward's."""

import functools
import os

import torch

from warpvet import _recurrence
from warpvet._native import UsageError
from warpvet._recurrence import Chunking

CAPABILITIES = {"sm_80": 80, "sm_90a": 90, "sm_100a": 100}
# The cards that have kernels of their own. Any card can run those for sm_80.
_OWN_KERNELS = {90: "sm_90a", 100: "sm_100a", 103: "sm_100a"}
NAMES = ("cpu", "portable", *CAPABILITIES, *(f"sim:{arch}" for arch in CAPABILITIES))

# The self-test and the tests put the chunked kernels on trial instead.
when_chosen = Chunking.allowed


def forced() -> str:
    return os.environ.get("WARPVET_BACKEND", "")


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def choose(device_type: str, ordinal: int | None, name: str) -> str:
    """`name` is the forced back end's, or empty. The result is "cpu", or "cuda|sim CAPABILITY CHUNKING"."""
    if name and name not in NAMES:
        raise UsageError(f"WARPVET_BACKEND must be one of {', '.join(NAMES)}, and is {name!r}")
    if name == "cpu" or (not name and device_type in ("cpu", "meta")):
        return "cpu"
    if name.startswith("sim:"):
        return f"sim {CAPABILITIES[name.removeprefix('sim:')]} {when_chosen.name}"
    if device_type != "cuda":
        expected = f"a CUDA device for WARPVET_BACKEND={name}" if name else "the CPU or a CUDA device"
        raise UsageError(f"the tensors must be on {expected}, and are on {device_type}")
    capability, chunking = _for_gpu(ordinal, name)
    return f"cuda {capability} {(when_chosen if chunking == Chunking.allowed else chunking).name}"


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def can_open(ordinal: int) -> bool:
    """False if the driver is too old, or this build has no kernels."""
    try:
        _for_gpu(ordinal, "")
    except RuntimeError:
        return False
    return True


@functools.cache
def _for_gpu(ordinal: int, name: str) -> tuple[int, Chunking]:
    capability, identity = _recurrence.describe_card(ordinal)
    return min(capability, 80) if name == "sm_80" else capability, chunking_for(capability, identity, name)


def name_for(capability: int) -> str:
    """Of the fastest back end that the card can run."""
    return _OWN_KERNELS.get(capability, "sm_80")


def chunking_for(capability: int, identity: str, name: str) -> Chunking:
    if not name:
        return Chunking.unproven if _recurrence.awaits_self_test(capability, identity) else Chunking.allowed
    if name == "portable":
        return Chunking.off
    if name not in ("sm_80", name_for(capability)):
        needed, found = CAPABILITIES[name] / 10, capability / 10
        raise UsageError(f"WARPVET_BACKEND={name} needs compute capability {needed}, and the GPU has {found}")
    return Chunking.allowed


def is_on_host(backend: str) -> bool:
    return not backend.startswith("cuda")


@functools.cache
def target_of(backend: str) -> tuple[int | None, Chunking]:
    if backend == "cpu":
        return None, Chunking.off
    _, capability, chunking = backend.split()
    return int(capability), Chunking[chunking]
