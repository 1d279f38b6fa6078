"""The training example."""

import dataclasses
import re
import sys
from pathlib import Path

import pytest
import torch
from running import MEMBERS, cases, device_of, watching

sys.path.append(str(Path(__file__).parents[2] / "examples"))
import recall  # noqa: E402

FIVE = ["gdn2", "kda", "gla", "simple_gla", "linear_attn"]


def test_an_answer_is_the_value_that_followed_its_key():
    setting = recall.TINY
    for tokens, answers in zip(*recall.draw(setting, torch.Generator().manual_seed(0)), strict=True):
        told = dict(tokens[: 2 * setting.pairs].view(-1, 2).tolist())
        assert len(tokens) == setting.tokens >= 4 * 64
        assert [told[key] - setting.symbols for key in tokens[-setting.pairs :].tolist()] == answers.tolist()


@pytest.mark.parametrize(
    "member", [pytest.param(member, marks=[] if member == "gdn2" else pytest.mark.slow) for member in MEMBERS]
)
def test_the_tiny_setting_is_learned(member, tmp_path, capsys):
    recall.main([member, "--tiny", "--plot", str(tmp_path / "loss.svg")])
    assert float(re.search(r"([\d.]+)% recalled", capsys.readouterr().out)[1]) > 95
    assert member in (tmp_path / "loss.svg").read_text()


@pytest.mark.parametrize("arguments", [["mamba"], ["gla", "--steps", "0"], ["gla", "--plot", "nowhere/loss.png"]])
def test_bad_arguments_are_refused_before_training(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        recall.main(arguments)
    assert arguments[-1] in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.gpu
@pytest.mark.parametrize("member", MEMBERS)
def test_the_full_setting_is_learned(member):
    assert recall.train(member, recall.Setting(), device_of("portable")).accuracy > 0.95


@pytest.mark.parametrize(
    ("backend", "member"), [*cases(["sim:sm_100a"], *FIVE, share=0.4), *cases(["sim:sm_90a"], *FIVE)]
)
def test_ten_steps_have_the_losses_of_the_cpu(backend, member):
    setting = dataclasses.replace(recall.TINY, steps=10, learning_rate=3e-3)
    expected = recall.train(member, setting)
    with watching(backend) as watcher:
        found = recall.train(member, setting)
    assert watcher.launches and not watcher.went_by_token

    torch.manual_seed(0)
    start = recall.Model(member, None, setting).state_dict()
    ends = found.model.state_dict(), expected.model.state_dict()
    gap = max(abs(ours - theirs) for ours, theirs in zip(found.losses, expected.losses, strict=True))
    # Ten losses would hardly show a wrong gradient of one gate, and the way that each weight has moved does.
    drift = {name: float((ends[0][name] - one).norm() / (one - start[name]).norm()) for name, one in ends[1].items()}
    print(f"losses within {gap:.1e}, and steps within {max(drift.values()):.1e}")
    assert gap < 3e-3 and max(drift.values()) < 0.15, (gap, drift)
