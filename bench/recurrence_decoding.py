"""Times one decoding step in a CUDA graph, beside flash-linear-attention's and beside a copy of the states."""

import argparse
from collections.abc import Callable
from typing import Any

import torch
from recurrence_peers import load_fla
from recurrence_timing import median_ms

from warpvet.ops import _samples

KEY_HEADS, HEADS, SIZE = 16, 32, 128
BATCHES = 1, 16, 256
# So many steps are in one graph, so that the graph's own launch does not count.
STEPS = 20


def graphed_us(step: Callable[[], object], rounds: int) -> float:
    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(STEPS):
            step()
    return 1000 * median_ms(graph.replay, rounds) / STEPS


def measure(member: str, batch: int, is_v_first: bool, peer: Any, rounds: int) -> dict[str, float]:
    """The delta rules are called as models call them, with grouped heads and l2norm."""
    is_delta = member in ("gdn2", "kda", "gated_delta_rule")
    shape = batch, 1, HEADS, SIZE, SIZE
    inputs = _samples.sample(member, shape, states=batch, group=HEADS // KEY_HEADS if is_delta else 1, device="cuda")
    options = {"output_final_state": True} | ({"use_qk_l2norm_in_kernel": True} if is_delta else {})
    options |= {"state_v_first": True} if is_v_first else {}
    ours, copy = _samples.function_of(member, "fused_recurrent"), torch.empty_like(inputs["initial_state"])
    slots = torch.randperm(batch, device="cuda", dtype=torch.int32)
    steps: dict[str, Callable[[], object]] = {
        "ours": lambda: ours(**inputs, **options),
        "in a pool": lambda: ours(**inputs, **options, ssm_state_indices=slots),
        "copy": lambda: copy.copy_(inputs["initial_state"]),
    }
    if peer is not None:
        steps["fla"] = lambda: _samples.function_of(member, "fused_recurrent", peer)(**inputs, **options)
    return {name: graphed_us(step, rounds) for name, step in steps.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("members", nargs="*", help=f"of {', '.join(_samples.GATES)}; all by default")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--v-first", action="store_true", help="with state_v_first")
    parser.add_argument("--alone", action="store_true", help="leave fla out")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("it needs an NVIDIA GPU")
    print(torch.cuda.get_device_name())
    for member in arguments.members or _samples.GATES:
        peer = None if arguments.alone else load_fla(member)
        for batch in BATCHES:
            times = measure(member, batch, arguments.v_first, peer, arguments.rounds)
            print(f"{member:17} {batch:4}", *(f"{name} {us:7.1f} us  " for name, us in times.items()), flush=True)


if __name__ == "__main__":
    main()
