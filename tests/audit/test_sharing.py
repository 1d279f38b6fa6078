"""How checks share devices. The GPUs here are stand-ins: only their memory is modelled."""

import concurrent.futures
import contextlib
import itertools
import json
import os
import re
import shutil
import socket
import threading
import time
import types
from pathlib import Path

import pytest
from corpora import RIGHT, TRIPLE, kernel, made_up_report, numbered_kernels, problem, verdicts, write_lines
from hypothesis import given, settings
from hypothesis import strategies as st

from warpvet import _native, check, machine
from warpvet.fork_server import shared_fork_server
from warpvet.options import Options
from warpvet.scheduling import scheduler
from warpvet.scheduling.budget import Budget
from warpvet.scheduling.capacity import default_jobs
from warpvet.scheduling.sizing import OVERHEAD, GpuNeeds


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.lists(st.integers(4, 20), min_size=1, max_size=3),
    st.lists(st.tuples(st.integers(1, 30), st.booleans()), min_size=1, max_size=12),
)
def test_every_check_is_served_and_no_device_is_overdrawn(sizes, requests):
    capacities = {f"cuda:{ordinal}": size for ordinal, size in enumerate(sizes)}
    budget, present, lock = Budget(capacities), [], threading.Lock()

    def check(request):
        need, alone = request
        with budget.reserve(need, alone) as lease:
            with lock:
                present.append((lease, need))
                needs = [held for other, held in present if other.device == lease.device]
            time.sleep(0.001)
            with lock:
                present.remove((lease, need))
        assert len(needs) == 1 or (sum(needs) <= capacities[lease.device] and lease.shared)
        assert not (alone and lease.shared)
        assert capacities[lease.device] >= min(need, 0.95 * max(sizes))

    with concurrent.futures.ThreadPoolExecutor(6) as threads:
        assert len(list(threads.map(check, requests, timeout=60))) == len(requests)


def test_checks_spread_over_the_gpus():
    budget = Budget({"cuda:0": 80, "cuda:1": 80})
    with contextlib.ExitStack() as stack:
        assert [stack.enter_context(budget.reserve(2)).device for _ in range(4)] == ["cuda:0", "cuda:1"] * 2


def test_a_check_waits_until_the_gpu_really_has_room_unless_it_would_be_the_only_one():
    budget = Budget({"cuda:0": 100})
    budget.note_free("cuda:0", 21)

    def second():
        with budget.reserve(2) as lease:
            return lease

    with concurrent.futures.ThreadPoolExecutor(1) as threads, budget.reserve(2) as first:
        waiting = threads.submit(second)
        with pytest.raises(TimeoutError):
            waiting.result(0.2)
        assert not first.ran_low
        budget.note_free("cuda:0", 1)
        budget.note_free("cuda:0", 22)
        assert first.ran_low and waiting.result(60).shared and not waiting.result().ran_low


def as_report(fields):
    findings = [types.SimpleNamespace(**finding) for finding in fields["findings"]]
    return types.SimpleNamespace(**fields | {"findings": findings}, to_dict=lambda: fields)


def number_of(kernel):
    return int(re.search(r"# (\d+)", kernel)[1])


@pytest.fixture
def audit_with(warpvet, monkeypatch):
    """Audits four kernels on two GPUs, with `judge(kernel, device)` in place of a check."""

    def audit(judge, jobs=4, need=1, free=lambda gpu: 100, ending=""):
        monkeypatch.setattr(scheduler, "free_memory", free)
        monkeypatch.setattr(scheduler, "find_gpus", lambda: {"cuda:0": 100, "cuda:1": 100})
        monkeypatch.setattr(GpuNeeds, "of", lambda *arguments: need)
        monkeypatch.setattr(
            scheduler, "judge_sources", lambda _, kernel, options, **more: as_report(judge(kernel.text, options.device))
        )
        write_lines("rows.jsonl", {name: text + ending for name, text in numbered_kernels(4).items()})
        code, _, err = warpvet("audit", "rows.jsonl", "--db", "a.db", "--device", "cuda", "--jobs", jobs)
        return code, err, [verdict for _, verdict in verdicts("a.db")]

    return audit


STARVED = [
    made_up_report(reason="the GPU is full: CUDA out of memory", hindrance="shortage"),
    made_up_report("CMP-01 hang", hindrance="shortage"),
    made_up_report("CMP-01 hang", hindrance="time-limit"),
]


@pytest.mark.parametrize(
    ("forward", "hindrance"),
    [
        ("x * 3", None),
        ("1 / 0", None),
        ("os._exit(1)", None),
        ("fail('cudaMalloc: out of memory')", None),
        ("fail('No space left on device')", None),
        ("torch.empty(2**50)", None),
        ("os.kill(os.getpid(), 9)", "shortage"),
        ("time.sleep(600)", "shortage"),
    ],
)
def test_a_report_says_whether_the_machine_may_be_to_blame(forward, hindrance):
    source = kernel(forward, before="import os\ndef fail(words):\n    raise RuntimeError(words)")
    timeout = 1 if "sleep" in forward else 30
    assert check(TRIPLE, source, device="cpu", gates="RES-01", timeout=timeout).hindrance == hindrance


def test_a_report_says_when_no_worker_can_be_started(monkeypatch):
    ours, theirs = socket.socketpair()
    theirs.close()
    monkeypatch.setattr(shared_fork_server(), "native", _native.ForkServer(ours.detach()))
    report = check(TRIPLE, RIGHT, device="cpu")
    assert (report.verdict, report.hindrance) == ("inconclusive", "no-worker")


def gpu_need(source, **options):
    return GpuNeeds(Options(**options)).of(source)


def test_a_problem_is_given_memory_by_its_size():
    large = problem("x * 3", "2**14, 2**14")
    assert gpu_need(large) == OVERHEAD + 2 * (3 * 2**31 + 8 * 2**28)
    assert gpu_need(problem("x * 3", "2**13, 2**14")) == OVERHEAD + 3 * 2**30 + 8 * 2**27
    assert gpu_need(large, max_size=2) == gpu_need(large)
    assert gpu_need(large, max_size=1.9) == gpu_need("not a problem") == OVERHEAD


def test_a_problem_is_sized_without_being_run():
    elements = 1 << 34
    assert gpu_need(problem("x * 3", shape=str(elements))) == OVERHEAD + 2 * (3 * 8 * elements + 8 * elements)
    assert gpu_need("import os\nos._exit(1)\n") == OVERHEAD


def test_a_problem_is_sized_within_its_tasks_time_and_a_late_estimate_is_not_kept():
    needs, slow = GpuNeeds(Options()), "import time\ntime.sleep(1)\n" + problem("x * 3", "2**13, 2**14")
    assert needs.of(slow, time_limit=0.1) == OVERHEAD < needs.of(slow) == needs.of(slow, time_limit=0.1)


GIB = 1 << 30


@pytest.mark.parametrize(
    ("groups", "files", "cores", "memory"),
    [
        ("0::/", {"cpu.max": "250000 100000", "memory.max": 16 * GIB}, 3, 16),
        ("0::/pod/box", {"pod/box/cpu.max": "max 100000", "pod/cpu.max": "50000 100000"}, 1, 512),
        ("0::/pod/box", {"pod/box/memory.max": "max", "pod/memory.max": 6 * GIB}, 64, 6),
        (
            "4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc",
            {"cpu/cpu.cfs_quota_us": 800000, "cpu/cpu.cfs_period_us": 100000, "memory/memory.limit_in_bytes": 8 * GIB},
            8,
            8,
        ),
        (
            "4:cpu:/\n3:memory:/",
            {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000, "memory/memory.limit_in_bytes": 2**63 - 4096},
            64,
            512,
        ),
        (None, {}, 64, 512),
    ],
)
def test_default_jobs_and_memory_follow_the_container(tmp_path, monkeypatch, groups, files, cores, memory):
    for name, content in (files | ({"own": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "_MOUNT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64))
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 512, "SC_PAGE_SIZE": GIB}.get)
    assert (default_jobs(), Options().memory) == (min(cores, memory // 2), min(32, memory / 2))
    assert default_jobs(on_gpu=True) == min(cores * 3 // 2, memory // 2)


@pytest.mark.parametrize("starved", STARVED)
def test_a_kernel_is_blamed_only_for_what_it_does_alone(audit_with, starved):
    together, first_tries, running, crowds = threading.Barrier(4), set(), [], []

    def judge(kernel, device):
        if kernel not in first_tries:
            first_tries.add(kernel)
            together.wait(60)
            return starved
        running.append(device)
        time.sleep(0.01)
        crowds.append(running.count(device))
        running.remove(device)
        return starved if "# 3" in kernel else made_up_report()

    assert audit_with(judge) == (0, "", ["pass", "pass", "pass", starved["verdict"]])
    assert crowds == [1] * 4


def late(*in_error):
    return made_up_report(reason="late", hindrance="time-limit", in_error=in_error, unreached={"drop-in": ["LAY-01"]})


@pytest.mark.parametrize(
    ("report", "allocates", "again"),
    [
        (made_up_report("CMP-01 wrong-value"), True, True),
        (made_up_report("CMP-01 crash"), False, True),
        (made_up_report("CMP-01 raises"), False, True),
        (made_up_report("CMP-01 wrong-value"), False, False),
        (late("LAY-01", "CMP-03"), False, True),
        (late("LAY-01"), False, False),
    ],
)
def test_a_result_that_a_nearly_full_gpu_could_cause_must_show_again(audit_with, report, allocates, again):
    together, free, asked, seen = threading.Barrier(4), [100], threading.Semaphore(0), []

    def measure(gpu):
        if free[0] == 0:
            asked.release()
        return free[0]

    def judge(kernel, device):
        seen.append(number_of(kernel))
        if seen.count(number_of(kernel)) > 1:
            return report if number_of(kernel) == 3 else made_up_report()
        together.wait(60)
        free[0] = 0
        assert asked.acquire(timeout=60)
        together.wait(60)
        free[0] = 100
        return report if number_of(kernel) > 1 else made_up_report()

    code, err, found = audit_with(judge, free=measure, ending="\nSOURCE = 'cudaMalloc(&scratch, 8);'" * allocates)
    assert (code, found) == (0, ["pass", "pass", "pass" if again else report["verdict"], report["verdict"]])
    assert [seen.count(number) for number in range(3)] == [1, 1, 1 + again]
    said = "time ran out before it had finished LAY-01 at drop-in"
    expected = [f"warpvet: k{number}: {said}" for number, verdict in enumerate(found) if verdict == "inconclusive"]
    assert sorted(err.splitlines()) == expected


def test_a_check_that_is_only_slow_is_not_made_again(audit_with):
    together, tries = threading.Barrier(4), []

    def judge(kernel, device):
        tries.append(kernel)
        together.wait(60)
        return made_up_report(*["CMP-01 wrong-value"][: number_of(kernel) % 2], reason="late", hindrance="time-limit")

    assert audit_with(judge) == (0, "", ["inconclusive", "fail"] * 2) and len(tries) == 4


@pytest.mark.parametrize(
    ("options", "seconds"),
    [("--device cuda", 900), ("--device cuda:0 --time-limit 5000", 5000), ("--device sim", 7200)],
)
def test_an_audit_gives_each_check_a_time_limit(warpvet, monkeypatch, options, seconds):
    limits = []

    def judge(problem, kernel, options, on_gate, time_limit, **more):
        limits.append(time_limit)
        return as_report(made_up_report())

    monkeypatch.setattr(scheduler, "find_gpus", lambda: {"cuda:0": 100})
    monkeypatch.setattr(GpuNeeds, "of", lambda *arguments: 1)
    monkeypatch.setattr(scheduler, "judge_sources", judge)
    monkeypatch.setattr("warpvet.scheduling.task.time", types.SimpleNamespace(monotonic=itertools.count().__next__))
    write_lines("rows.jsonl", numbered_kernels(2))
    assert warpvet("audit", "rows.jsonl", "--db", "a.db", "--jobs", 1, *options.split())[0] == 0
    # Reading the texts and measuring the problem each took one tick.
    assert limits == [seconds - 2] * 2


def test_problems_are_mixed_with_their_kernels_together_and_a_slow_one_starts_early(warpvet, monkeypatch):
    judged = []

    def judge(problem, kernel, options, **more):
        judged.append(int(problem.text.rpartition("#")[2]))
        return as_report(made_up_report())

    monkeypatch.setattr(scheduler, "judge_sources", judge)
    kernels = list(numbered_kernels(120).values())
    kernels[39] += "# " + "triton.Config({}), " * 16
    problems = [f"{TRIPLE}{'# nn.LSTM ' * (number == 38)}# {number}" for number in range(40)]
    rows = [{"problem": problems[number % 40], "kernel": text} for number, text in enumerate(kernels)]
    Path("rows.json").write_text(json.dumps(rows))
    assert warpvet("audit", "rows.json", "--db", "a.db", "--device", "cpu", "--jobs", 1)[0] == 0
    places = judged[::3]
    assert judged == [number for number in places for _ in range(3)]
    assert sorted(places) == list(range(40)) and {38, 39} <= set(places[:12]) and sum(places[:12]) > 160


def test_deep_networks_are_spread_over_a_long_audit_and_none_ends_it(warpvet, monkeypatch):
    is_deep = []

    def judge(problem, kernel, options, **more):
        is_deep.append("LSTM" in problem.text)
        return as_report(made_up_report())

    monkeypatch.setattr(scheduler, "judge_sources", judge)
    kernels = enumerate(numbered_kernels(1500).values())
    rows = [{"problem": f"{TRIPLE}{'# nn.LSTM ' * (at % 10 == 0)}# {at}", "kernel": text} for at, text in kernels]
    Path("rows.json").write_text(json.dumps(rows))
    assert warpvet("audit", "rows.json", "--db", "a.db", "--device", "cpu", "--jobs", 1)[0] == 0
    assert sum(is_deep) == 150 and sum(is_deep[:300]) < 75 and not any(is_deep[-300:])


def test_large_problems_never_meet_on_a_gpu(audit_with):
    both_busy, running, crowds = threading.Barrier(2), [], []

    def judge(kernel, device):
        running.append(device)
        both_busy.wait(60)
        crowds.append(running.count(device))
        running.remove(device)
        return STARVED[1]

    assert audit_with(judge, need=60) == (0, "", ["fail"] * 4)
    assert crowds == [1] * 4


def test_a_check_that_is_always_lost_stays_pending_and_the_rest_go_on(audit_with):
    lost = made_up_report(reason="the process that starts workers has ended", hindrance="no-worker")
    code, err, found = audit_with(lambda kernel, device: lost if "# 1" in kernel else made_up_report())
    assert (code, found) == (3, ["pass", None, "pass", "pass"]) and "1 check(s) came to no end" in err
    assert audit_with(lambda kernel, device: made_up_report()) == (0, "", ["pass"] * 4)


def test_no_kernel_is_blamed_for_a_full_disk(audit_with, monkeypatch):
    before_full = []

    def judge(kernel, device):
        if len(before_full) < 2:
            before_full.append(number_of(kernel))
            return made_up_report()
        monkeypatch.setattr(shutil, "disk_usage", lambda folder: types.SimpleNamespace(free=0))
        return made_up_report("CMP-01 raises", detail="RuntimeError: ptxas failed")

    code, err, found = audit_with(judge, jobs=1)
    assert found == ["pass" if number in before_full else None for number in range(4)]
    assert (code, found.count("pass")) == (3, 2) and "is full" in err


def test_a_machine_that_starts_no_worker_records_nothing(audit_with):
    report = made_up_report(reason="no worker process could be started: No module named 'torch'")
    code, err, found = audit_with(lambda kernel, device: report | {"scope": {"guards": {}}})
    assert (code, found) == (3, [None] * 4) and "No module named 'torch'" in err
