"""Trains flash-linear-attention's default layers and 12-layer models, before and after `compat.fla.install()`."""

import argparse
import importlib

import torch
from recurrence_peers import load_fla, tune_in_turn
from recurrence_timing import Work, median_ms, peak_mebibytes

from warpvet.compat.fla import install

BATCH = 4, 4096
MODELS = "GatedDeltaNet", "GLA"


def steps_of(name: str) -> dict[str, Work]:
    """Each is a forward with a backward, in bf16, with the default configuration's sizes."""
    models = importlib.import_module("fla.models")
    torch.manual_seed(0)
    config = getattr(models, f"{name}Config")(num_hidden_layers=12, use_cache=False)
    with torch.device("cuda"):
        model = getattr(models, f"{name}ForCausalLM")(config).bfloat16().train()
        tokens = torch.randint(config.vocab_size, BATCH)
        x, d_y = torch.randn(2, *BATCH, config.hidden_size, dtype=torch.bfloat16)
    layer = model.model.layers[0].attn
    x.requires_grad_()
    return {
        f"{name}, a layer": lambda: torch.autograd.grad(layer(x)[0], [x, *layer.parameters()], d_y),
        f"{name}, 12 layers": lambda: torch.autograd.grad(model(tokens, labels=tokens).loss, list(model.parameters())),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(MODELS)}; both by default")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--warm", action="store_true", help="only compile fla's kernels")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("it needs an NVIDIA GPU")
    if arguments.warm:
        tune_in_turn()
    load_fla("gla")
    steps = {label: step for name in arguments.models or MODELS for label, step in steps_of(name).items()}
    if arguments.warm:
        for step in steps.values():
            step()
        return
    for library in "fla", "warpvet":
        if library == "warpvet":
            install()
        for label, step in steps.items():
            ms, peak = median_ms(step, arguments.rounds), peak_mebibytes(step)
            print(f"{label:26} {library:8} {ms:8.2f} ms {peak:8.0f} MiB at the peak", flush=True)


if __name__ == "__main__":
    main()
