"""Checks of one problem share its reference, and each gets the report that it would get alone."""

import concurrent.futures
import threading
import uuid
from pathlib import Path

import pytest
from support import model, problem

from warpvet.fork_server import shared_fork_server
from warpvet.judge import judge_sources
from warpvet.options import Options
from warpvet.source import Source

NORM = "self.norm = nn.BatchNorm1d(96)"
SAMPLES = [
    "self.norm(x).relu()",
    "self.norm(x).relu() * 1.01",
    "self.norm(x).relu().nan_to_num()",
    "self.norm(x.contiguous()).clamp(min=0)",
    "y = self.norm(x).relu()\nx.detach().zero_()\nreturn y",
    "os._exit(3)",
]


def judge(reference, kernel, shared, on_gate=str, **options):
    settings = Options.of({"device": "cpu", "allow": ["no-kernel"]} | options)
    sources = Source("<problem>", reference), Source("<kernel>", kernel)
    return judge_sources(*sources, settings, on_gate=on_gate, shares_reference=shared)


def gist(report):
    return report.verdict, report.holds, report.gates, [(one.gate, one.kind, one.detail) for one in report.findings]


def oracles():
    return list(Path(shared_fork_server().folder).glob("oracle-*"))


def new_problem(*forward, **parts):
    return problem(*forward, **parts) + f"# {uuid.uuid4()}\n"


@pytest.mark.parametrize(
    ("device", "rows"), [("cpu", 24), pytest.param("cuda", 1 << 16, marks=pytest.mark.gpu)], ids=["cpu", "cuda"]
)
def test_samples_judged_together_get_the_reports_that_they_get_alone(device, rows):
    reference = new_problem(SAMPLES[0], sizes=f"rows = {rows}", inputs="torch.rand(rows, 96)", init=NORM)
    kernels = [model(forward, init=NORM) for forward in SAMPLES]
    with concurrent.futures.ThreadPoolExecutor(len(kernels)) as threads:
        together, alone = (
            list(
                threads.map(
                    lambda kernel, shared=shared: gist(judge(reference, kernel, shared, device=device)), kernels
                )
            )
            for shared in (True, False)
        )
    assert together == alone
    assert [one[0] for one in together] == ["pass", "fail", "fail", "pass", "fail", "fail"]
    assert not oracles()


def test_checks_that_end_before_their_workers_start_leave_no_folder():
    sources = Source("<problem>", new_problem("x.tanh()")), Source("<kernel>", model("x.tanh()"))
    for _ in range(10):
        assert judge_sources(*sources, Options(device="cpu"), time_limit=0.001).hindrance == "time-limit"
    # Workers are forked in order, so theirs have started before this one ends.
    assert judge(new_problem("x.tanh()"), model("x.tanh()"), False).verdict == "pass"
    assert list(Path(shared_fork_server().folder).glob("*/root")) == []


def test_a_later_sample_needs_no_oracle_unless_it_is_judged_on_other_terms():
    reference, started = new_problem("x.tanh()"), []
    for options in ({}, {}, {"seed": 1}, {"requires": ["x > 0"]}):
        seen = []
        report = judge(
            reference, model("x.tanh()"), True, lambda _, s=seen: s.extend(oracles()), level="stated", **options
        )
        assert report.verdict == "pass"
        started.append(bool(seen))
    assert started == [True, False, True, True]


def test_a_check_whose_time_runs_out_takes_no_other_with_it():
    reference = new_problem("time.sleep(0.05)\nreturn x.tanh()")
    has_begun = threading.Event()
    with concurrent.futures.ThreadPoolExecutor() as threads:
        late = threads.submit(judge, reference, model("x.tanh()"), True, lambda _: has_begun.set(), time_limit=4)
        has_begun.wait(4)
        assert judge(reference, model("x.tanh()"), True, level="stated").verdict == "pass"
    assert late.result().hindrance == "time-limit"


@pytest.mark.parametrize("buffer", ["self.kept", "KEPT"])
def test_a_kernel_may_return_one_buffer_twice_if_the_reference_does(buffer):
    parts = {"init": "self.register_buffer('kept', torch.zeros(96))", "before": "KEPT = torch.zeros(96)"}
    forward = f"{buffer}.copy_(x[0].detach())"
    reference = new_problem(forward, sizes="rows = 24", inputs="torch.rand(rows, 96)", **parts)
    for _ in range(2):
        assert judge(reference, model(forward, **parts), True, level="stated").verdict == "pass"


@pytest.mark.parametrize(
    ("init", "forward"),
    [
        ("self.calls = 0", "self.calls += 1\nreturn x.tanh()"),
        ("self.table = None", "if self.table is None:\n    self.table = torch.ones(())\nreturn x.tanh() * self.table"),
    ],
    ids=["a count", "a table"],
)
def test_a_model_that_carries_something_from_call_to_call_is_not_shared(init, forward):
    reference = new_problem(forward, init=init)
    for _ in range(2):
        seen = []
        assert judge(reference, model("x.tanh()"), True, lambda _, s=seen: s.extend(oracles()), level="stated").holds
        assert seen
