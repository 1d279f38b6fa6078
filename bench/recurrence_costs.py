"""Times the forward with the backward under a dtype, a gate or an option, beside the same call without it."""

import argparse
from typing import Any, NamedTuple

import torch
from recurrence_timing import median_ms, step_of

from warpvet.ops import _samples

HEADS, SIZE = 16, 128
GDN = "gated_delta_rule"


class Case(NamedTuple):
    member: str
    variant: str
    lengths: tuple[int, int] = (8, 4096)


CASES = [
    *(Case(member, "fp16") for member in ("gdn2", "kda", "gla", GDN, "linear_attn")),
    Case("kda", "a gate 150 times as steep"),
    Case(GDN, "fp16, a steep start, all gates at -20"),
    Case("kda", "fp16, a steep start, one channel at -20"),
    Case(GDN, "batch_invariant"),
    Case(GDN, "batch_invariant", (4, 8192)),
]


def time_case(case: Case, is_varied: bool, rounds: int) -> float:
    """Linear attention is normalised. A steep start has an initial state on both sides, and so its gradient."""
    variant = case.variant if is_varied else ""
    dtype = torch.float16 if "fp16" in variant else torch.bfloat16
    states = case.lengths[0] if "start" in case.variant else 0
    inputs = _samples.sample(case.member, (*case.lengths, HEADS, SIZE, SIZE), dtype, states=states, device="cuda")
    options: dict[str, Any] = {"batch_invariant": variant == "batch_invariant"}
    if case.member == "linear_attn":
        inputs |= {"q": inputs["q"].abs(), "k": inputs["k"].abs()}
        options["normalize"] = True
    if "150 times" in variant:
        inputs["g"] *= 150
    elif "all gates" in variant:
        inputs["g"][:] = -20
    elif "one channel" in variant:
        inputs["g"][..., 0] = -20
    return median_ms(step_of(_samples.function_of(case.member), inputs, **options), rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("it needs an NVIDIA GPU")
    for case in CASES:
        plain, varied = (time_case(case, is_varied, arguments.rounds) for is_varied in (False, True))
        name = "{} {} x {}, {}".format(case.member, *case.lengths, case.variant)
        print(f"{name:70} without {plain:7.3f} ms   with {varied:7.3f} ms", flush=True)


if __name__ == "__main__":
    main()
