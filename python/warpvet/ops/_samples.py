"""Seeded inputs for each member, and the distance of its results from fp64. For the self-test, tests and benchmarks."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from warpvet import ops
from warpvet.ops._call import GATES

Tensors = dict[str, Tensor]


def bound(member: str) -> float:
    """Of the relative L2 error in 16 bits. DeltaNet forgets nothing, so its roundings add up."""
    return 6e-3 if member == "delta_rule" else 5e-3


def sample(
    member: str,
    shape: tuple[int, int, int, int, int],
    dtype: torch.dtype = torch.bfloat16,
    *,
    states: int = 0,
    group: int = 1,
    seed: int = 0,
    device: str = "cpu",
) -> Tensors:
    """`shape` is (B, T, HV, K, V). q and k are unit, g = logsigmoid(normal) / 16, and the other gates are sigmoids."""
    batches, tokens, heads, keys, values = shape
    generator = torch.Generator(device).manual_seed(seed)
    wide = torch.promote_types(dtype, torch.float32)

    def normal(*sizes: int) -> Tensor:
        return torch.randn(sizes, generator=generator, dtype=wide, device=device)

    def unit() -> Tensor:
        return torch.nn.functional.normalize(normal(batches, tokens, heads // group, keys), dim=-1).to(dtype)

    inputs = {"q": unit(), "k": unit(), "v": normal(batches, tokens, heads, values).to(dtype)}
    for name, kind in GATES[member].items():
        raw = normal(batches, tokens, heads, *{"k": [keys], "v": [values], "": []}[kind])
        inputs[name] = torch.nn.functional.logsigmoid(raw) / 16 if name == "g" else raw.sigmoid().to(dtype)
    if states:
        inputs["initial_state"] = normal(states, heads, keys, values) / keys**0.5
    return inputs


def function_of(member: str, prefix: str = "chunk", library: Any = ops) -> Callable[..., Any]:
    """It takes what `sample` gives, and linear attention is not normalised unless that is asked for."""

    def call(**arguments: Any) -> Any:
        if member == "linear_attn":
            arguments.setdefault("normalize", False)
        if (prefix, member) == ("fused_recurrent", "gla"):
            arguments["gk"] = arguments.pop("g")
        return getattr(library, f"{prefix}_{member}")(**arguments)

    return call


def results(function: Callable[..., Any], inputs: Tensors, d_o: Tensor | None = None, **options: Any) -> Tensors:
    """The outputs and every gradient. Incoming gradients are seeded, and every float type holds them exactly."""
    leaves = {name: tensor.detach().requires_grad_() for name, tensor in inputs.items()}
    o, state = function(**leaves, output_final_state=True, **options)
    outputs = {"o": o} | dict(zip(("state", "key_sum"), state if isinstance(state, tuple) else [state], strict=False))
    generator = torch.Generator().manual_seed(1)
    incoming = [torch.randn(one.shape, generator=generator).bfloat16().half().to(one) for one in outputs.values()]
    incoming[0] = incoming[0] if d_o is None else d_o.to(o)
    gradients = torch.autograd.grad(list(outputs.values()), list(leaves.values()), incoming)
    named = outputs | {f"d{name}": gradient for name, gradient in zip(leaves, gradients, strict=True)}
    return {name: tensor.detach().cpu() for name, tensor in named.items()}


@contextlib.contextmanager
def backend(name: str) -> Iterator[None]:
    before = os.environ.get("WARPVET_BACKEND", "")
    os.environ["WARPVET_BACKEND"] = name
    try:
        yield
    finally:
        os.environ["WARPVET_BACKEND"] = before


def truth(function: Callable[..., Any], inputs: Tensors, d_o: Tensor | None = None, **options: Any) -> Tensors:
    options = {name: value.cpu() if isinstance(value, Tensor) else value for name, value in options.items()}
    with backend("cpu"):
        return results(function, {name: tensor.cpu().double() for name, tensor in inputs.items()}, d_o, **options)


def errors(found: Tensors, expected: Tensors) -> dict[str, float]:
    """Relative L2. It is infinite if it is not a number, or if zeros were expected and did not come."""
    distances = {name: (found[name].double() - tensor).norm() for name, tensor in expected.items()}
    return {
        name: float((distance / expected[name].norm()).nan_to_num(torch.inf, torch.inf)) if distance != 0 else 0.0
        for name, distance in distances.items()
    }
