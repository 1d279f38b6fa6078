import signal

import pytest

from warpvet import _native, cli
from warpvet.calibrate import command
from warpvet.calibrate.measure import THRESHOLD, Reading, measure
from warpvet.calibrate.specimens import FAULTS, ROW_SUM
from warpvet.options import Options


@pytest.fixture
def calibrate(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *handler: None)
    return lambda *arguments: (cli.main(["calibrate", *arguments]), *capfd.readouterr())


def test_every_gate_with_a_tolerance_has_a_fault():
    assert set(FAULTS) == {gate["id"] for gate in _native.gates() if not gate["tolerance_free"]}


def test_a_reading_grows_with_the_injected_error():
    (reading,), device = measure(Options(device="cpu"), ["ORD-01"], [ROW_SUM], [1e-3, 1e-2])
    multiples = reading.multiples[ROW_SUM.name]
    assert 0 < reading.noise < THRESHOLD < reading.fault and (reading.least_seen, device) == (1e-3, "CPU")
    assert multiples[1e-2] / multiples[1e-3] == pytest.approx(10, rel=0.01)


@pytest.mark.parametrize(("noise", "fault", "code"), [(1, 100, 0), (9, 100, 1), (1, 7, 1)])
def test_it_fails_unless_the_threshold_lies_between_noise_and_error(
    calibrate, monkeypatch, tmp_path, noise, fault, code
):
    multiples = {"a": {0: noise, 1e-5: 9, 1e-4: 90}, "b": {0: 0.5, 1e-5: 2, 1e-4: 20}}
    monkeypatch.setattr(command, "measure", lambda options: ([Reading("CMP-01", multiples, fault)], "CPU"))
    status, out, _ = calibrate("--plot", "plot.svg")
    assert status == code and out.splitlines()[1].split()[:5] == ["CMP-01", str(noise), "8", str(fault), "1e-04"]
    assert FAULTS["CMP-01"].description in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize("arguments", [("--plot", "a.txt"), ("--plot", "no/a.png"), ("--device", "sim")])
def test_bad_usage_is_refused_before_any_work(calibrate, monkeypatch, arguments):
    monkeypatch.setattr(command, "measure", None)
    assert calibrate(*arguments)[0] == 2


@pytest.mark.slow
def test_every_threshold_lies_between_noise_and_error(calibrate, device, tmp_path):
    status, out, _ = calibrate("--device", device)
    assert status == 0 and (tmp_path / "calibration.png").stat().st_size, out
