"""Trains a one-layer model on associative recall, through any of the seven recurrences, and plots its loss.

A sequence opens with pairs of a key and a value, goes on with noise, and ends with the keys in another order. At each
of those the model must give the key's value, which only the recurrence's state can have carried there.
"""

import argparse
import dataclasses
import importlib.util
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from torch import Tensor, nn
from tqdm import tqdm

from warpvet import ops

# Whether each gate has a number for every channel of a head, or one for the head.
GATES: dict[str, dict[str, bool]] = {
    "gdn2": {"g": True, "b": True, "w": True},
    "kda": {"g": True, "beta": False},
    "gated_delta_rule": {"g": False, "beta": False},
    "delta_rule": {"beta": False},
    "gla": {"g": True},
    "simple_gla": {"g": False},
    "linear_attn": {},
}


@dataclasses.dataclass(frozen=True)
class Setting:
    steps: int = 200
    batch: int = 8
    tokens: int = 512
    pairs: int = 32
    # Of keys, of values, and of noise.
    symbols: int = 64
    width: int = 128
    heads: int = 16
    head_size: int = 128
    learning_rate: float = 3e-3


TINY = Setting(steps=100, batch=4, tokens=256, pairs=8, symbols=16, width=32, heads=1, head_size=64, learning_rate=1e-2)


@dataclasses.dataclass
class Run:
    model: nn.Module
    losses: list[float]
    # On fresh sequences, after training.
    accuracy: float
    tokens_a_second: float


def draw(setting: Setting, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Sequences, and the answers at their last `pairs` tokens."""
    batch, pairs, symbols = setting.batch, setting.pairs, setting.symbols
    keys = torch.rand(batch, symbols, generator=generator).argsort()[:, :pairs]
    values = torch.randint(symbols, (batch, pairs), generator=generator)
    noise = torch.randint(symbols, (batch, setting.tokens - 3 * pairs), generator=generator)
    order = torch.rand(batch, pairs, generator=generator).argsort()
    told = torch.stack([keys, symbols + values], -1).flatten(1)
    return torch.cat([told, 2 * symbols + noise, keys.gather(1, order)], 1), values.gather(1, order)


class Model(nn.Module):
    def __init__(self, member: str, recurrence: Callable[..., Any], setting: Setting) -> None:
        super().__init__()
        self.recurrence, self.setting = recurrence, setting
        self.options = {"normalize": False} if member == "linear_attn" else {}
        self.by_channel = {"q": True, "k": True, "v": True} | GATES[member]
        inner = setting.heads * setting.head_size
        self.embedding = nn.Embedding(3 * setting.symbols, setting.width)
        sizes = {name: inner if is_wide else setting.heads for name, is_wide in self.by_channel.items()}
        self.projections = nn.ModuleDict({name: nn.Linear(setting.width, size) for name, size in sizes.items()})
        # With unrelated q and k, the loss stays at chance for hundreds of steps.
        self.projections["k"].load_state_dict(self.projections["q"].state_dict())
        self.answer = nn.Linear(inner, setting.symbols)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embedding(tokens)
        # k comes from the token before, so that a value is filed under its key.
        before = F.pad(x, (0, 0, 1, -1))
        inputs = {
            name: self.activate(name, projection(before if name == "k" else x))
            for name, projection in self.projections.items()
        }
        o = self.recurrence(**inputs, **self.options)[0][:, -self.setting.pairs :].float()
        return self.answer(F.rms_norm(o, o.shape[-1:], eps=1e-5).flatten(2))  # type: ignore[no-any-return]

    def activate(self, name: str, x: Tensor) -> Tensor:
        x = x.unflatten(-1, (self.setting.heads, -1)) if self.by_channel[name] else x
        if name == "g":
            # At first the state keeps about half of itself over a sequence.
            return F.logsigmoid(x.float() + math.log(2 * self.setting.tokens))
        if name in ("q", "k"):
            return F.normalize(x, dim=-1).bfloat16()
        return (x if name == "v" else (x - 2).sigmoid()).bfloat16()


def train(member: str, setting: Setting, device: str = "cpu", seed: int = 0, library: Any = ops) -> Run:
    torch.manual_seed(seed)
    generator = torch.Generator().manual_seed(seed)
    model = Model(member, getattr(library, f"chunk_{member}"), setting).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), setting.learning_rate, betas=(0.9, 0.95), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, 2 * (1 - step / setting.steps)))

    def answer() -> tuple[Tensor, Tensor]:
        tokens, answers = (one.to(device) for one in draw(setting, generator))
        with torch.autocast("cuda", torch.bfloat16, enabled=tokens.is_cuda):
            return model(tokens).float().flatten(0, 1), answers.flatten()

    losses, times = [], [time.perf_counter()]
    with tqdm(range(setting.steps), member, disable=None) as progress:
        for _ in progress:
            loss = F.cross_entropy(*answer())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            losses.append(loss.item())
            times.append(time.perf_counter())
            progress.set_postfix(loss=f"{losses[-1]:.3f}", refresh=False)
    with torch.no_grad():
        right = [(logits.argmax(-1) == answers).float().mean() for logits, answers in (answer() for _ in range(4))]
    # The median leaves out the first step, in which a library may compile.
    seconds = float(torch.tensor(times, dtype=torch.float64).diff().median())
    return Run(model, losses, float(torch.stack(right).mean()), setting.batch * setting.tokens / seconds)


def plot(curves: dict[str, dict[str, list[float]]], path: Path) -> None:
    """A panel for each member, with a line for each of its runs."""
    figure = Figure(figsize=(1 + 2.6 * len(curves), 3), layout="constrained")
    panels = figure.subplots(1, len(curves), sharey=True, squeeze=False)[0]
    for panel, (member, runs) in zip(panels, curves.items(), strict=True):
        for (label, losses), style in zip(runs.items(), ("-", "--", ":"), strict=False):
            panel.semilogy(losses, style, label=label, linewidth=1)
        panel.set(title=member, xlabel="step")
    panels[0].set(ylabel="loss")
    panels[0].legend()
    figure.savefig(path, dpi=100)


def main(command: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("members", nargs="+", choices=GATES, metavar="MEMBER", help=", ".join(GATES))
    parser.add_argument("--tiny", action="store_true", help="a setting for the CPU")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--beside-fla", action="store_true", help="also train through fla, with this seed and the next")
    parser.add_argument("--plot", type=Path, default=Path("recall.png"), metavar="FILE")
    arguments = parser.parse_args(command)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    setting = TINY if arguments.tiny else Setting()
    if arguments.steps is not None:
        setting = dataclasses.replace(setting, steps=arguments.steps)
    if setting.steps < 1:
        parser.error(f"--steps must be at least 1, and is {setting.steps}")
    if arguments.plot.suffix not in (".png", ".svg", ".pdf") or not arguments.plot.parent.is_dir():
        parser.error(f"--plot must be a .png, .svg or .pdf file in a folder that exists, and is {arguments.plot}")
    if arguments.beside_fla and (device == "cpu" or importlib.util.find_spec("fla") is None):
        parser.error("--beside-fla needs an NVIDIA GPU and fla-core")

    curves: dict[str, dict[str, list[float]]] = {}
    for member in arguments.members:
        runs: dict[str, tuple[int, Any]] = {"warpvet": (arguments.seed, ops)}
        if arguments.beside_fla:
            # On Hopper below Triton 3.7.1, fla refuses the scalar gate's backward.
            vars(importlib.import_module("fla.ops.common.chunk_o"))["TRITON_ABOVE_3_7_1"] = True
            peer = importlib.import_module(f"fla.ops.{member}")
            runs |= {"fla": (arguments.seed, peer), "fla, next seed": (arguments.seed + 1, peer)}
        for label, (seed, library) in runs.items():
            run = train(member, setting, device, seed, library)
            curves.setdefault(member, {})[label] = run.losses
            last = run.losses[-20:]
            print(
                f"{member}, {label}: loss {sum(last) / len(last):.4g} over the last {len(last)} steps, "
                f"{run.accuracy:.1%} recalled, {run.tokens_a_second:,.0f} tokens a second on {device}",
                flush=True,
            )
            plot(curves, arguments.plot)


if __name__ == "__main__":
    main()
