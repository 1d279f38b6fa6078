"""Records flash-linear-attention's errors where the roundings to bf16 alone exceed a bound of the tests.

They cost about 2e-2 on the repeated key, and over 5e-3 under a gate that barely forgets.
It needs `fla-core`. Without a GPU it runs on the simulator.
"""

import importlib.metadata
import json
from pathlib import Path

import hard_inputs

from warpvet.ops import _samples
from warpvet.worker.startup import open_device

PATH = Path(__file__).with_name("peer_errors.json")
ERASING = "delta_rule", "gated_delta_rule", "kda", "gdn2"
CASES = ("repeated-key", 1024, ERASING), ("repeated-key", 16384, ERASING), ("slow", 1024, ("kda", "gdn2"))


def main():
    device = open_device("auto")
    import fla.ops  # It looks for a GPU as it is imported.
    import triton

    # Nothing is timed here, so any one configuration will do.
    triton.runtime.Autotuner.prune_configs = lambda self, _: [min(self.configs, key=lambda one: abs(one.num_warps - 4))]
    fla.ops.common.chunk_o.TRITON_ABOVE_3_7_1 = True
    peer = f"fla-core {importlib.metadata.version('fla-core')}, on {device.info.name}"
    recorded = {}
    for kind, tokens, members in CASES:
        errors = {}
        for member in members:
            inputs = hard_inputs.hard(kind, member, tokens)
            placed = {name: tensor.to(device.place) for name, tensor in inputs.items()}
            found = _samples.results(
                _samples.function_of(member, library=importlib.import_module(f"fla.ops.{member}")), placed
            )
            distances = _samples.errors(found, _samples.truth(_samples.function_of(member), inputs))
            errors[member] = {name: float(f"{error:.3g}") for name, error in distances.items()}
            print(kind, tokens, member, errors[member], flush=True)
        recorded[f"{kind}, {tokens} tokens"] = {"peer": peer, "errors": errors}
    PATH.write_text(json.dumps(recorded, indent=1) + "\n")


if __name__ == "__main__":
    main()
