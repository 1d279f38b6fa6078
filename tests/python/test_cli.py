import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import TESTS, TRIPLE, model

from warpvet import _native, cli

DROPS_NAN = model("torch.where(x == x, x * 3, 0)")


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """The command line in this process, which keeps the workers' parent warm between tests."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *handler: None)
    Path("problem.py").write_text(TRIPLE)
    Path("right.py").write_text(model("x * 3"))
    Path("wrong.py").write_text(DROPS_NAN)

    def main(*arguments):
        on_cpu = ["--device", "cpu"] if arguments[0] == "check" else []
        try:
            code = cli.main([*arguments, *on_cpu])
        except SystemExit as stop:
            code = stop.code
        return code, *capfd.readouterr()

    return main


def test_a_failure_reads_like_a_compilers(run):
    code, out, err = run("check", "problem.py", "wrong.py")
    assert (code, err) == (1, "")
    assert out.startswith("error[EXC-01]: the kernel turns NaN into an ordinary number (lost-nan)\n  --> wrong.py\n")
    assert "x = [[nan]]" in out and "out[0, 0]: reference nan, kernel 0" in out and "stock allclose test passes" in out
    assert out.splitlines()[-1].startswith("FAILED  1 failed, 11 passed, 6 skipped (CPU, seed 0, ")


def test_a_pass_writes_nothing(run):
    assert run("check", "problem.py", "right.py")[0] == 0
    assert not Path(".warpvet").exists()


def test_json(run):
    code, out, _ = run("check", "problem.py", "wrong.py", "--format", "json", "--seed", "7")
    report = json.loads(out)
    assert (code, report["schema"], report["verdict"], report["seed"], report["stock"]) == (1, 1, "fail", 7, "pass")
    assert (report["scope"]["device"], report["scope"]["stated_size_run"]) == ("cpu", True)
    assert len(report["gates"]) == 18 and report["gates"]["EXC-01"]["status"] == "fail"
    (finding,) = report["findings"]
    assert (finding["gate"], finding["kind"], finding["tolerance_free"]) == ("EXC-01", "lost-nan", True)
    assert Path(finding["replay"]).is_file()


def test_junit(run):
    suite = ElementTree.fromstring(run("check", "problem.py", "wrong.py", "--format", "junit")[1])[0]
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["18", "1", "0", "6"]
    assert suite.find("testcase[@name='EXC-01']/failure").get("type") == "lost-nan"


def test_junit_shows_an_inconclusive_verdict_as_an_error_and_stays_xml(run):
    Path("problem.py").write_text("raise ValueError('<\\x01&]]>')\n")
    code, out, _ = run("check", "problem.py", "right.py", "--format", "junit")
    assert code == 3 and "<\\x01&]]>" in ElementTree.fromstring(out).find(".//error").get("message")


@pytest.mark.parametrize(
    "kernel",
    [
        DROPS_NAN,
        model("self.first = getattr(self, 'first', x * 3)\nreturn self.first.clone()"),
        model("x * (3 if x.is_contiguous() else 2)"),
        model("torch.empty_like(x) * 0 + x * 3"),
        model("os.abort() if x.size(0) == 1 else x * 3"),
    ],
)
def test_a_replay_needs_nothing_but_its_file(run, kernel):
    Path("wrong.py").write_text(kernel)
    first = json.loads(run("check", "problem.py", "wrong.py", "--format", "json")[1])["findings"][0]
    os.remove("problem.py")
    os.remove("wrong.py")
    code, out, _ = run("replay", first["replay"], "--format", "json")
    assert code == 1 and (first["kind"], first["detail"]) in [
        (one["kind"], one["detail"]) for one in json.loads(out)["findings"]
    ]
    assert run("replay", first["replay"], "--kernel", "right.py")[0] == 0


def test_a_stored_replay_of_format_1_still_fails_the_same_way(run):
    code, out, _ = run("replay", str(TESTS / "formats" / "replay-1.json"))
    assert code == 1 and "out[0, 8]: reference 96.47816, kernel inf" in out


@pytest.mark.parametrize(
    "change", [{"format": 3}, {"gate": "X"}, {"probe": {"layout": "x"}}, {"probe": []}, {"kernel": {}}, {"options": 3}]
)
def test_a_damaged_replay_is_bad_usage(run, change):
    Path("bad.json").write_text(json.dumps(json.loads((TESTS / "formats" / "replay-1.json").read_text()) | change))
    code, _, err = run("replay", "bad.json")
    assert code == 2 and err.startswith("warpvet: bad.json is not a replay file")


@pytest.mark.parametrize(
    "arguments, message",
    [
        (("check", "problem.py", "missing.py"), "No such file"),
        (("check", ".", "right.py"), "a folder with no task in it"),
        (("check", "problem.py", "."), "Is a directory"),
        (("check", "problem.py", "right.py", "--frobnicate"), "unrecognized"),
        (("check", "problem.py", "right.py", "--allow", "tf33"), "unknown kind 'tf33'"),
        (("replay", "problem.py"), "not a replay file"),
        (("explain", "EXC-1"), "try EXC-01"),
    ],
)
def test_bad_usage_is_exit_2(run, arguments, message):
    code, out, err = run(*arguments)
    assert (code, out) == (2, "") and message in err


def test_every_gate_and_kind_is_explained_and_documented(run):
    manual = (TESTS.parent / "docs" / "gates.md").read_text()
    for name in [gate["id"] for gate in _native.gates()] + [kind["name"] for kind in _native.kinds()]:
        code, out, _ = run("explain", name)
        assert code == 0 and out.startswith(f"{name}: ") and name in manual


def test_the_judges_process_never_imports_torch(run):
    script = "import sys, warpvet.cli as c; c.main(['check', 'problem.py', 'right.py']); print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.endswith("False\n")


def processes_under(folder):
    """The command lines of the live processes that inherited this TMPDIR."""
    lines = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if f"TMPDIR={folder}".encode() in (process / "environ").read_bytes():
                lines.append((process / "cmdline").read_text())
        except OSError:
            continue
    return lines


def wait_for(condition):
    limit = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < limit
        time.sleep(0.05)


@pytest.mark.parametrize("number, code", [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_nothing_is_left_after_a_signal(run, tmp_path, number, code):
    folder = tmp_path / "tmp"
    folder.mkdir()
    detached = "import subprocess\nsubprocess.Popen(['sleep', '999'], start_new_session=True)"
    Path("wrong.py").write_text(model("time.sleep(999)", before=detached))
    # A shell starts its background jobs with SIGINT ignored, and their children inherit that.
    command = ["env", "--default-signal=INT", sys.executable, "-m", "warpvet"]
    command += ["check", "problem.py", "wrong.py", "--device", "cpu", "--timeout", "999"]
    with subprocess.Popen(
        command, env=os.environ | {"TMPDIR": str(folder)}, stderr=subprocess.PIPE, text=True
    ) as judge:
        try:
            wait_for(lambda: any(line.startswith("sleep") for line in processes_under(folder)))
            judge.send_signal(number)
            assert judge.wait(60) == code and "Traceback" not in judge.stderr.read()
        finally:
            judge.kill()
    if number == signal.SIGKILL:
        wait_for(lambda: not processes_under(folder))
    assert not processes_under(folder) and not list(folder.iterdir())
