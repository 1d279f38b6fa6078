"""Runs a member on a back end, and on the simulator watches every launch."""

import contextlib
import dataclasses
import warnings
from unittest import mock

import pytest
import torch
from support import has_gpu, sampled

from warpvet import _recurrence
from warpvet.ops import _backends, _samples, _simulator
from warpvet.sim.launcher import Launcher

MEMBERS = list(_samples.GATES)
GATED = [member for member in MEMBERS if "g" in _samples.GATES[member]]
SIMULATED = ["sim:sm_90a", "sim:sm_100a", "sim:sm_80"]
ON_GPU = ["portable", "sm_90a", "sm_100a", "sm_80"]
# Of a test's share in CI. sm_80 has the fewest paths of its own.
SHARES = dict(zip(SIMULATED, (1, 1, 0.5), strict=True))
EVERYWHERE = ["cpu", *SIMULATED, *ON_GPU]


def cases(backends, *rows, share=0.0):
    """Parameters of a back end and each row. On the simulator, only a share of them runs in CI."""
    made = []
    for backend in backends:
        for row in rows or [()]:
            row = (backend, *row) if isinstance(row, tuple) else (backend, row)
            name = "-".join(str(part).removeprefix("torch.") for part in row)
            marks = (
                [pytest.mark.gpu]
                if backend in ON_GPU
                else sampled(name, share * SHARES[backend])
                if backend in SIMULATED
                else []
            )
            made.append(pytest.param(*row, marks=marks, id=name))
    return made


def device_of(backend):
    """It skips the test where the back end cannot run."""
    if backend != "cpu" and not _recurrence.compressed_ptx("transfers"):
        pytest.skip("needs a build with nvcc")
    if backend not in ON_GPU:
        return "cpu"
    if not has_gpu():
        pytest.skip("needs an NVIDIA GPU, and none was found")
    if backend not in ("portable", "sm_80", _backends.name_for(_recurrence.describe_card(0)[0])):
        pytest.skip(f"needs a GPU of {backend}")
    return "cuda"


class Watcher(Launcher):
    def __init__(self, seed):
        self.seed, self.launches = seed, []

    def launch(self, launch):
        launch.settings = dataclasses.replace(launch.settings, seed=self.seed)
        result = super().launch(launch)
        assert result.findings == [], result.findings[0].message
        self.launches.append((launch, result))
        return result

    @property
    def kernels(self):
        return [launch.name for launch, _ in self.launches]

    def _worked(self, prefix):
        """The kernels that mend always start, and a warp that finds no spoiled head ends within a few instructions."""
        return any(
            launch.name.startswith(prefix) and result.instructions > 150 * launch.grid[0] * launch.block[0] // 32
            for launch, result in self.launches
        )

    @property
    def went_by_token(self):
        return self._worked("token_")

    @property
    def mended(self):
        return self._worked("mark")


@contextlib.contextmanager
def watching(backend, seed=1, multiprocessors=None):
    """With few `multiprocessors`, small inputs take the paths of a full GPU."""
    device_of(backend)
    fewer = dict.fromkeys(_simulator.MULTIPROCESSORS, multiprocessors) if multiprocessors else {}
    with (
        _samples.backend(backend),
        mock.patch.object(Launcher, "current", Watcher(seed)) as watcher,
        mock.patch.dict(_simulator.MULTIPROCESSORS, fewer),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "warpvet is going token by token")
        yield watcher


def run(backend, function, inputs, d_o=None, *, by_token=False, mends=False, seed=1, multiprocessors=None, **options):
    """Unless `by_token` or `mends`, one pass of the chunked kernels must do the work: another would hide its faults."""
    device = device_of(backend)
    inputs = {name: tensor.to(device) for name, tensor in inputs.items()}
    options = {name: value.to(device) if torch.is_tensor(value) else value for name, value in options.items()}
    # A GPU's launches are not watched, so there nothing is redone.
    chunking = _recurrence.Chunking["on_trial" if backend in ON_GPU and by_token is False and not mends else "allowed"]
    with watching(backend, seed, multiprocessors) as watcher, mock.patch.object(_backends, "when_chosen", chunking):
        found = _samples.results(function, inputs, d_o, **options)
    assert backend not in SIMULATED or by_token is None or watcher.went_by_token == by_token
    assert by_token is None or mends or not watcher.mended
    return found


def assert_within(found, expected, bound):
    """`bound` is one for all, or one for each tensor."""
    errors = _samples.errors(found, expected)
    assert found.keys() == expected.keys() and all(found[name].shape == expected[name].shape for name in found)
    bounds = bound if isinstance(bound, dict) else dict.fromkeys(errors, bound)
    print("errors", {name: f"{error:.2e}" for name, error in errors.items()})
    assert {name: error for name, error in errors.items() if not error <= bounds[name]} == {}


def check(backend, function, inputs, bound, d_o=None, *, by_token=False, multiprocessors=None, **options):
    found = run(backend, function, inputs, d_o, by_token=by_token, multiprocessors=multiprocessors, **options)
    assert_within(found, _samples.truth(function, inputs, d_o, **options), bound)
    return found


def same_bytes(first, second):
    return all(torch.equal(first[name].view(torch.uint8), second[name].view(torch.uint8)) for name in first)
