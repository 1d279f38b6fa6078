"""Inputs on which other implementations have gone wrong. Each changes an ordinary sample of 128 channels."""

import torch.nn.functional as F

from warpvet.ops._samples import GATES, sample


def _repeated_key(inputs):
    inputs["k"][:] = inputs["k"][:, :1].clone()
    for name, value in {"beta": 1, "b": 1, "w": 1, "g": -1e-4}.items():
        if name in inputs:
            inputs[name].fill_(value)


def _correlated_keys(inputs):
    k = inputs["k"].float()
    inputs["k"][:] = F.normalize(0.9**0.5 * k[:, :1] + 0.1**0.5 * k, dim=-1)


def _gate(tokens, value):
    return lambda inputs: inputs["g"][:, tokens].fill_(value)


KEYS = {"repeated-key": _repeated_key, "correlated-keys": _correlated_keys}
DECAYS = {
    "16-at-6": _gate(slice(72, 88), -6),
    "64-at-2": _gate(slice(64, 128), -2),
    "4-at-26": _gate(slice(78, 82), -26),
    "all-at-20": _gate(slice(None), -20),
    "all-at-5": _gate(slice(None), -5),
    "one-channel-at-5": lambda inputs: inputs["g"][..., -1:].fill_(-5),
    "zero": _gate(slice(None), 0),
    "slow": _gate(slice(None), -1e-3),
}
ROWS = [
    (kind, member, 1024 if kind in (*KEYS, "zero", "slow") else 200)
    for kind in KEYS | DECAYS
    for member in GATES
    if kind in KEYS or "g" in GATES[member]
]
LONG_ROWS = [("repeated-key", member, 16384) for member in GATES]


def hard(kind, member, tokens):
    inputs = sample(member, (1, tokens, 1, 128, 128), states=1)
    (KEYS | DECAYS)[kind](inputs)
    return inputs
