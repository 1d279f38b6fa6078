"""A kernel is charged for its own time, and for no one else's."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import pytest
from support import TRIPLE, check, failing_kinds, model

CORE = min(os.sched_getaffinity(0))
PINNED = f"os.sched_setaffinity(0, [{CORE}])"
CLOCK = "import gc\nclock = next(one for one in gc.get_objects() if type(one).__name__ == 'Clock')"
WORK = "import time\nend = time.process_time() + 1\nwhile time.process_time() < end: pass"


@contextlib.contextmanager
def rivals_for_the_core(count):
    spin = f"import os\n{PINNED}\nwhile True: pass"
    # Linux may share a core evenly among sessions, so each has its own, as a worker does.
    rivals = [subprocess.Popen([sys.executable, "-c", spin], start_new_session=True) for _ in range(count)]
    try:
        yield
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()


def at_the_first_call(statement):
    before = "import concurrent.futures, subprocess\nfirst = [True]"
    return model(f"if first and first.pop():\n    {statement}\nreturn x * 3", before=before)


@pytest.mark.parametrize(
    "work",
    [
        pytest.param(f"exec({WORK!r})", id="itself"),
        pytest.param(f"concurrent.futures.ThreadPoolExecutor().submit(exec, {WORK!r}, {{}}).result()", id="a thread"),
        pytest.param(f"subprocess.run([sys.executable, '-c', {WORK!r}])", id="a child"),
    ],
)
def test_a_wait_for_a_core_is_no_hang(work):
    kernel = at_the_first_call(f"{PINNED}; {work}; os.sched_setaffinity(0, {os.sched_getaffinity(0)})")
    check(TRIPLE, model("x * 3"), gates="CMP-01")
    with rivals_for_the_core(6):
        report = check(TRIPLE, kernel, timeout=3, gates="CMP-01")
    assert report.verdict == "pass", str(report)


def test_a_kernel_cannot_buy_time_by_being_its_own_rival():
    # Each of the eight has an eighth of the core, so one would get its two seconds only after the time limit.
    kernel = model(f"{PINNED}\nos.fork(), os.fork(), os.fork()\nwhile True: pass\nreturn x")
    check(TRIPLE, model("x * 3"), gates="CMP-01")
    assert failing_kinds(check(TRIPLE, kernel, timeout=2, time_limit=15, fail_fast=True)) == {"hang"}


def test_a_kernel_cannot_buy_time_by_announcing_calls():
    kernel = model("while True:\n    clock.begin_call()\n    time.sleep(0.1)\nreturn x", before=CLOCK)
    assert failing_kinds(check(TRIPLE, kernel, timeout=1, fail_fast=True)) == {"hang"}


@pytest.mark.parametrize("factor, verdict", [(3, "pass"), (4, "fail")])
def test_the_timeout_is_for_each_call(factor, verdict):
    # One probe makes 128 calls, which together take longer than the timeout.
    late = f"self.calls += 1\ntime.sleep(0.02)\nreturn x * (3 if self.calls < 100 else {factor})"
    report = check(TRIPLE, model(late, init="self.calls = 0"), timeout=2, gates="CMP-01", fail_fast=True)
    assert report.verdict == verdict and "hang" not in failing_kinds(report), str(report)


def test_a_check_that_is_suspended_and_resumed_keeps_its_verdict(tmp_path):
    (tmp_path / "problem.py").write_text(TRIPLE)
    (tmp_path / "kernel.py").write_text(at_the_first_call("open('begun', 'w').close(); time.sleep(1)"))
    command = [sys.executable, "-m", "warpvet", "check", "problem.py", "kernel.py", "--device", "cpu"]
    options = ["--timeout", "3", "--gates", "CMP-01", "--allow", "no-kernel"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command + options, cwd=tmp_path, env=environment) as judge:
        while not any(tmp_path.rglob("begun")):
            assert judge.poll() is None
            time.sleep(0.05)
        judge.send_signal(signal.SIGSTOP)
        time.sleep(4)
        judge.send_signal(signal.SIGCONT)
    assert judge.returncode == 0
