"""Judges each member's chunk kernels with `warpvet check`: flash-linear-attention's, or our own on the same problems.

fla compiles anew for each number of heads and head size, and for each of hundreds of autotune configurations. So those
two sizes are fixed here, and each of its kernels keeps only its first configuration.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import warpvet

PROBLEMS = Path(__file__).parent.parent / "examples/controls/problems"
# Each gate's draw: one number for each channel, or one for the head.
GATES = {
    "gdn2": {"g": "channels", "b": "channels", "w": "channels"},
    "kda": {"g": "channels", "beta": "head"},
    "gated_delta_rule": {"g": "head", "beta": "head"},
    "delta_rule": {"beta": "head"},
    "gla": {"g": "channels"},
    "simple_gla": {"g": "head"},
    "linear_attn": {},
}

PROBLEM = """
import torch
import torch.nn.functional as F
from gdn2 import heads, size
from recurrence import recurrence

class Model(torch.nn.Module):
    def forward(self, {names}):
        return recurrence(size**-0.5, q, k, v, {gates})

batch, tokens = 1, 136

def get_inputs():
    def channels():
        return torch.randn(batch, tokens, heads, size)
    def head():
        return torch.randn(batch, tokens, heads)
    q, k = (F.normalize(channels(), dim=-1).bfloat16() for _ in range(2))
    return [q, k, channels().bfloat16(), {draws}]
"""

KERNEL = """
import torch
{imports}

class ModelNew(torch.nn.Module):
    def forward(self, {names}):
        return chunk_{member}({names}{options})[0]
"""

FLA = """
from triton.runtime.autotuner import Autotuner

def keep_first(tuner, *args, start=Autotuner.__init__, **kwargs):
    start(tuner, *args, **kwargs)
    if prune := tuner.early_config_prune:
        tuner.early_config_prune = lambda *args, **kwargs: prune(*args, **kwargs)[:1]
    else:
        tuner.configs = tuner.configs[:1]

Autotuner.__init__ = keep_first
import fla.ops.common.chunk_o
from fla.ops.{member} import chunk_{member}

# On Hopper below Triton 3.7.1, fla refuses the scalar gate's backward.
fla.ops.common.chunk_o.TRITON_ABOVE_3_7_1 = True
"""


def sources(member: str, library: str) -> tuple[str, str]:
    gates = GATES[member]
    names = ", ".join(["q", "k", "v", *gates])
    passed = ", ".join("b=beta, w=beta" if name == "beta" else f"{name}={name}" for name in gates)
    draws = ", ".join(
        f"F.logsigmoid({draw}()) / 16" if name == "g" else f"{draw}().sigmoid().bfloat16()"
        for name, draw in gates.items()
    )
    imports = FLA.format(member=member) if library == "fla" else f"from warpvet.ops import chunk_{member}"
    options = ", normalize=False" if member == "linear_attn" else ""
    return (
        PROBLEM.format(names=names, gates=passed, draws=draws),
        KERNEL.format(imports=imports, names=names, member=member, options=options),
    )


def judge(member: str, library: str, **options: Any) -> warpvet.Report:
    problem, kernel = sources(member, library)
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(PROBLEMS, folder, dirs_exist_ok=True)
        Path(folder, "problem.py").write_text(problem)
        # Importing fla is slow, and counts as loading.
        return warpvet.check(Path(folder, "problem.py"), kernel, timeout=120, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=("fla", "warpvet"))
    parser.add_argument("members", nargs="+", choices=GATES, metavar="MEMBER", help=", ".join(GATES))
    parser.add_argument("--device", default="auto")
    parser.add_argument("--gates", metavar="ID,...")
    parser.add_argument("--json", action="store_true", help="print each report as one line of JSON")
    arguments = parser.parse_args()
    for member in arguments.members:
        report = judge(member, arguments.library, device=arguments.device, gates=arguments.gates)
        print(
            json.dumps({"member": member} | report.to_dict()) if arguments.json else f"{member}\n{report}", flush=True
        )


if __name__ == "__main__":
    main()
