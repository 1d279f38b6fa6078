"""The child process of `warpvet selftest`. It prints a line of JSON for the device, and two for each case."""

import dataclasses
import itertools
import json
import sys
import time
from collections.abc import Iterator
from typing import Any

import torch

from warpvet import _recurrence
from warpvet.ops import _backends, _samples

_HEAD_SIZES = ((128, 128), (64, 128), (128, 64), (64, 64), (96, 192))
_HALVES = (torch.bfloat16, torch.float16)
_STARTS = (0, 70, 70)


@dataclasses.dataclass(frozen=True)
class Case:
    member: str
    dtype: torch.dtype
    keys: int
    values: int
    # A scalar gate's gradient is smooth along a sequence, so with few heads its relative error is largely chance.
    heads: int = 8
    prefix: str = "chunk"
    tokens: int = 263
    # q, k and v are views of one buffer of under 128 KiB, whose tensor maps some drivers get wrong on Blackwell.
    is_strided: bool = False
    normalize: bool = False

    def __str__(self) -> str:
        dtype = str(self.dtype).removeprefix("torch.")
        sizes = f"{self.tokens} x {self.heads} x {self.keys} x {self.values}"
        notes = ", strided" * self.is_strided + ", normalised" * self.normalize
        return f"{self.prefix}_{self.member}, {dtype}, {sizes}{notes}"


def _cases(is_gpu: bool) -> Iterator[Case]:
    """Every kernel on a GPU. Elsewhere time is short, so the members share out the dtypes and sizes."""
    if not is_gpu:
        for index, member in enumerate(_samples.GATES):
            yield Case(member, _HALVES[index % 2], *_HEAD_SIZES[index % 5], heads=1, is_strided=index == 3)
        return
    for member in _samples.GATES:
        yield from (Case(member, dtype, *sizes) for dtype, sizes in itertools.product(_HALVES, _HEAD_SIZES))
        # With more heads than fit at once, a block takes all of V, and several chunks.
        yield from (Case(member, dtype, keys, 128, heads=40) for dtype in _HALVES for keys in (64, 128))
        # A long sequence of few heads is cut into segments.
        yield from (Case(member, dtype, size, size, 4, tokens=1700) for dtype in _HALVES for size in (64, 128))
        yield Case(member, torch.bfloat16, 64, 64, heads=2, tokens=140, is_strided=True)
        yield Case(member, torch.bfloat16, 128, 128, prefix="fused_recurrent")
        yield from (Case(member, dtype, 256, 192) for dtype in _HALVES)
    for dtype, sizes in itertools.product(_HALVES, ((64, 64), (128, 128), (256, 320))):
        yield Case("linear_attn", dtype, *sizes, normalize=True)


def _run(case: Case, device: str) -> dict[str, Any]:
    shape = 1, case.tokens, case.heads, case.keys, case.values
    # Drawn on the CPU, so that every card gets the inputs that the simulator is known to pass.
    drawn = _samples.sample(case.member, shape, case.dtype, states=len(_STARTS))
    inputs = {name: tensor.to(device) for name, tensor in drawn.items()}
    if case.is_strided:
        joined = torch.cat([inputs[name] for name in "qkv"], -1)
        inputs |= dict(zip("qkv", joined.split([case.keys, case.keys, case.values], -1), strict=True))
    function = _samples.function_of(case.member, case.prefix)
    options: dict[str, Any] = {"cu_seqlens": torch.tensor([*_STARTS, case.tokens], device=device)}
    if case.normalize:
        inputs |= {"q": inputs["q"].abs(), "k": inputs["k"].abs()}
        options["normalize"] = True
    first = _samples.results(function, inputs, **options) if device != "cpu" else None
    started = time.perf_counter()
    found = _samples.results(function, inputs, **options)
    seconds = time.perf_counter() - started
    errors = _samples.errors(found, _samples.truth(function, inputs, **options))
    worst = max(errors, key=errors.__getitem__)
    fault = "" if errors[worst] <= _samples.bound(case.member) else f"over {_samples.bound(case.member):.0e}"
    if first is not None and not fault and not all(torch.equal(first[name], found[name]) for name in found):
        fault = "two runs differ"
    return {"error": errors[worst], "tensor": worst, "seconds": seconds, "fault": fault}


def _say(**message: Any) -> None:
    print(json.dumps(message), flush=True)


def main(wanted: str, arch: str) -> None:
    device, card = "cpu", None
    if wanted.startswith("cuda") or (wanted == "auto" and not arch and torch.cuda.is_available()):
        ordinal = int(wanted.partition(":")[2] or 0)
        device, card = f"cuda:{ordinal}", _recurrence.describe_card(ordinal)
        name = _backends.name_for(card[0])
    elif wanted == "cpu":
        name = "cpu"
    else:
        name, card = f"sim:{arch or 'sm_90a'}", (_backends.CAPABILITIES[arch or "sm_90a"], "the simulator")
    _say(backend=name, card=card)
    _backends.when_chosen = _recurrence.Chunking.on_trial
    with _samples.backend(name):
        for case in _cases(device != "cpu"):
            _say(case=str(case))
            _say(**_run(case, device))
    _say(finished=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
