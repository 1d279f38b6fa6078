"""Times the forward with the backward beside flash-linear-attention, over head sizes, lengths and hard cases."""

import argparse
import json
from pathlib import Path
from typing import Any, NamedTuple

import torch
from recurrence_peers import load_fla, tune_in_turn
from recurrence_timing import median_ms, step_of

from warpvet import ops
from warpvet.ops import _samples


class Case(NamedTuple):
    member: str
    shape: tuple[int, int, int, int, int]
    variant: str = ""

    def __str__(self) -> str:
        return "{} {} x {}, {}, {} x {} {}".format(self.member, *self.shape, self.variant).strip()


GDN = "gated_delta_rule"
CASES = [
    Case(GDN, (2, 4096, 30, 96, 192)),
    Case(GDN, (4, 4096, 8, 128, 256)),
    Case(GDN, (4, 4096, 8, 256, 256)),
    Case(GDN, (4, 4096, 6, 256, 512)),
    Case(GDN, (8, 4096, 32, 64, 64)),
    Case("gla", (4, 4096, 4, 256, 512)),
    Case("linear_attn", (8, 4096, 16, 128, 128), "normalised"),
    *(
        Case(member, (*lengths, 16, 128, 128))
        for member in (GDN, "kda")
        for lengths in ((1, 512), (64, 128), (512, 32))
    ),
    *(Case(member, (8, 4096, 16, 128, 128), "barely forgets") for member in (GDN, "kda")),
    *(Case(member, (8, 4096, 16, 128, 128), "a NaN in every head") for member in (GDN, "kda", "simple_gla")),
]


def time_case(case: Case, library: Any, rounds: int, **options: Any) -> float:
    inputs = _samples.sample(case.member, case.shape, device="cuda")
    if case.variant == "normalised":
        inputs |= {"q": inputs["q"].abs(), "k": inputs["k"].abs()}
        options["normalize"] = True
    elif case.variant == "barely forgets":
        inputs["g"] /= 128
    elif case.variant == "a NaN in every head":
        inputs["v"][:, 100, :, 3] = torch.nan
    return median_ms(step_of(_samples.function_of(case.member, library=library), inputs, **options), rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", type=int, help=f"from 0 to {len(CASES) - 1}; all by default")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--warm", action="store_true", help="only compile fla's kernels")
    parser.add_argument("--alone", action="store_true", help="leave fla out")
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("it needs an NVIDIA GPU")
    if arguments.warm:
        tune_in_turn()
    record = {}
    for case in [CASES[number] for number in arguments.cases] or CASES:
        rounds = 1 if arguments.warm else arguments.rounds
        times = {} if arguments.alone else {"fla": time_case(case, load_fla(case.member), rounds)}
        if arguments.warm:
            continue
        times |= {
            "ours": time_case(case, ops, rounds),
            "states kept": time_case(case, ops, rounds, disable_recompute=True),
        }
        record[str(case)] = times
        print(f"{case!s:62}", *(f"{name} {ms:7.3f} ms  " for name, ms in times.items()), flush=True)
    if arguments.json:
        arguments.json.write_text(json.dumps(record, indent=1))


if __name__ == "__main__":
    main()
