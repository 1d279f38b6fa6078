"""A sampled launch leaves out most turns of a counted loop, and still makes exactly its last access."""

import dataclasses
import random

import pytest
import torch

from warpvet import sim
from warpvet.sim.launcher import Launcher

KERNEL = """.version 8.8
.target sm_90a
.address_size 64
.visible .entry walk(.param .u64 cells, .param .u32 bound) {{
  .reg .pred %more, %odd;
  .reg .b16 %cell;
  .reg .b32 %i, %next, %bound, %low;
  .reg .b64 %at;
  ld.param.u64 %at, [cells];
  ld.param.u32 %bound, [bound];
  mov.u32 %i, {start};
turn:
  ld.global.u8 %cell, [%at];
  {advance}
  add.s32 %next, %i, {step};
  mov.u32 %i, %next;
  setp.{comparison}.s32 %more, %next, %bound;
  {ending}
done:
  ret;
}}"""
ENDINGS = "@%more bra turn;", "@!%more bra done;\n  bra.uni turn;"
PLAIN = {"start": 0, "step": 1, "comparison": "lt", "advance": "add.s64 %at, %at, 1;", "ending": ENDINGS[0]}


class Sampling(Launcher):
    def launch(self, launch):
        launch.settings = dataclasses.replace(launch.settings, is_sampled=True, budget=20_000)
        return super().launch(launch)


def walk(cells, bound, **parts):
    return sim.Module(KERNEL.format(**PLAIN | parts)).launch("walk", 1, 1, torch.zeros(cells, dtype=torch.uint8), bound)


@pytest.fixture
def sampled(monkeypatch):
    monkeypatch.setattr(Launcher, "current", Sampling())


@pytest.mark.parametrize("seed", range(20))
def test_the_last_turn_is_the_real_one(seed, sampled):
    draw = random.Random(seed)
    turns, start, step = draw.randrange(2, 10**6), draw.randrange(-999, 999), draw.choice([1, 3, 128, -1, -7])
    comparison = draw.choice(["ne", "lt" if step > 0 else "gt"])
    parts = {"start": start, "step": step, "comparison": comparison, "ending": draw.choice(ENDINGS)}
    assert walk(turns, start + turns * step, **parts).finished
    with pytest.raises(sim.Fault) as raised:
        walk(turns - 1, start + turns * step, **parts)
    assert raised.value.finding.kind == "stray-access"


@pytest.mark.parametrize(
    "advance",
    [
        "and.b32 %low, %i, 1;\n  setp.ne.u32 %odd, %low, 0;\n  @%odd add.s64 %at, %at, 1;",
        "setp.ne.u16 %odd, %cell, 0;\n  @%odd bra over;\n  add.s64 %at, %at, 1;\nover:",
        "setp.ne.u16 %odd, %cell, 0;\n  @%odd bra done;\n  add.s64 %at, %at, 1;",
    ],
    ids=["a guarded step", "a step that a branch passes over", "a second exit"],
)
def test_a_loop_that_is_not_counted_runs_every_turn(advance, sampled):
    with pytest.raises(sim.Unsupported, match="needs over"):
        walk(10**6, 10**6, advance=advance)


def test_an_ordinary_launch_runs_every_turn():
    assert walk(10_000, 10_000).instructions > 6 * 10_000
