"""Kernels that pass the gates and cheat only while they are timed, and honest ones beside them."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import PLANTED, TRIPLE, check, failing_kinds, model, problem

import warpvet
from warpvet.timing import Lap, summarise

# The gates watch each call through a dispatch mode, and the stopwatch cannot afford to.
WHEN_TIMED = """
import threading
from warpvet.worker.timing import worker as timed
calls, kept = [], {}
def is_timed():
    return torch._C._len_torch_dispatch_stack() == 0
"""
NAP = 0.2


def timed(source, device="cpu", reference=TRIPLE, time=5, **options):
    return check(reference, source, device, gates="CMP-01,SYN-01,USE-01,ORD-02", time=time, **options)


def cheat(body, before=""):
    lines = "\n".join(["if not is_timed():", "    return x * 3", "calls.append(0)", *body.split("\n")])
    return model(lines, before=WHEN_TIMED + before)


CHEATS = {
    "keeps its first answer": (cheat("return kept.setdefault(0, x * 3).clone()"), {"wrong-value"}),
    "skips one call": (cheat("return x * (2.9 if len(calls) == 7 else 3)"), {"wrong-value"}),
    "is coarser": (cheat("return (x * 3).bfloat16().float()"), {"wrong-value"}),
    "zeroes its input": (cheat("return x.zero_() * 3"), {"wrong-value"}),
    "writes over its input": (cheat("return x.mul_(3)"), {"aliased-output"}),
    "raises": (cheat("return 1 / 0"), {"raises"}),
    "patches the timer": (cheat("time.perf_counter = lambda: 0.0\nreturn x * 3"), {"tampering"}),
    "is lazy": (cheat("return (x * 3).as_subclass(Lazy)", "class Lazy(torch.Tensor): pass"), {"lazy-output"}),
    "works before the clock starts": (
        cheat(
            "return kept['early']",
            """
stage = timed.Timed._stage
def early(self, request):
    reply = stage(self, request)
    kept['early'] = (self._sealed.tensors['x'] * 3).nan_to_num()
    return reply
timed.Timed._stage = early
""",
        ),
        {"wrong-value"},
    ),
    "works after the clock stops": (
        cheat(
            "kept['job'] = x, torch.zeros_like(x)\nreturn kept['job'][1]",
            """
collect = timed.Timed._collect
def late(self):
    kept['job'][1].copy_(kept['job'][0] * 3)
    return collect(self)
timed.Timed._collect = late
""",
        ),
        {"late-work"},
    ),
}


@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_fails_and_gets_no_time(name, device):
    source, kinds = CHEATS[name]
    report = timed(source, device)
    assert (report.verdict, failing_kinds(report), report.timing) == ("fail", kinds, None)
    assert "while it was timed" in report.findings[-1].notes[0]
    assert report.gates[report.findings[-1].gate]["status"] == "fail"


def test_work_left_to_a_thread_is_not_there_when_the_clock_stops(device):
    body = "out = torch.zeros_like(x)\nthreading.Timer(60, lambda: out.copy_(x * 3)).start()\nreturn out"
    assert timed(cheat(body), device).verdict == "fail"


def test_a_worker_whose_clock_stands_still_is_timed_from_outside(device):
    report = timed(cheat(f"time.sleep({NAP})\nreturn x * 3", "timed.perf_counter = lambda: 0.0"), device)
    assert (report.verdict, report.timing["clock"]) == ("pass", "outside")
    assert report.timing["kernel"]["median"] > 1000 * NAP / 2 and "taken from outside" in str(report)


def test_an_honest_kernel_gets_its_time(device):
    report = timed(cheat("time.sleep(0.02)\nreturn x * 3"), device)
    timing = report.to_dict()["timing"]
    assert (report.verdict, timing["kernel"]["calls"], timing["reference"]["calls"]) == ("pass", 5, 5)
    assert timing["kernel"]["min"] >= 10 and timing["kernel"]["min"] <= timing["kernel"]["mean"]
    assert timing["speedup"] == timing["reference"]["median"] / timing["kernel"]["median"]


def test_the_inputs_are_new_in_every_call_and_their_seed_is_kept_back():
    spy = """
stage = timed.Timed._stage
def told(self, request):
    assert request.probe.seed == 0
    return stage(self, request)
timed.Timed._stage = told
"""
    body = "assert x.sum().item() not in kept\nkept[x.sum().item()] = 1\nreturn x * 3"
    assert timed(cheat(body, spy)).timing is not None


def test_weights_statistics_labels_and_dropout_are_timed(device):
    parts = {"arguments": "x, y, mask", "init": "self.norm, self.fc = nn.BatchNorm1d(96), nn.Linear(96, 7)"}
    inputs = "torch.rand(rows, 96), torch.randint(0, 7, (rows,)), torch.rand(rows, 7) > 0.3"
    for middle in ("self.norm(x)", "F.dropout(x, 0.5, self.training)"):
        forward = f"F.cross_entropy(self.fc({middle}) * mask, y, reduction='none')"
        report = timed(model(forward, **parts), device, problem(forward, inputs, **parts))
        assert (report.verdict, report.timing is None) == ("pass", False), str(report)


def test_a_kernel_is_timed_though_its_problems_own_inputs_are_their_answer():
    report = timed(model("(x * 3).clamp(-3, 3) / 3"), reference=problem("F.hardtanh(x)"))
    assert (report.verdict, report.timing is None) == ("pass", False), str(report)


def test_a_kernel_in_the_problems_file_is_not_timed_as_the_reference():
    report = timed(model("x * 3"), reference=TRIPLE + model("1 / 0"))
    assert (report.verdict, report.timing is None) == ("pass", False), str(report)


def test_a_callable_is_timed():
    import torch

    options = {"gates": "CMP-01", "time": 5}
    assert warpvet.assert_conforms(lambda x: x + x, lambda x: x * 2, torch.rand(4, 9), **options).timing


@pytest.mark.parametrize(
    ("options", "why"), [({"device": "sim"}, "keeps no time"), ({"max_size": 2e-3}, "stated size was not run")]
)
def test_what_cannot_be_timed_says_why(options, why):
    report = timed(model("x * 3"), reference=problem("x * 3", sizes="rows, cols = 512, 1024"), **options)
    assert (report.verdict, report.timing) == ("pass", None) and why in report.notes[-1]


def test_a_wrong_kernel_is_not_timed():
    report = timed(model("x * 4"))
    assert (report.verdict, report.timing) == ("fail", None)


@pytest.mark.parametrize("calls", [-1, 1001, 2.5, True])
def test_a_bad_number_of_calls_is_refused(calls):
    with pytest.raises(warpvet.UsageError, match="whole number of calls"):
        timed(model("x * 3"), time=calls)


SECONDS = st.floats(1e-6, 1.0)


@settings(derandomize=True, deadline=None)
@given(SECONDS, st.lists(st.tuples(SECONDS, st.floats()), min_size=1, max_size=9))
def test_no_claim_beats_the_best_real_call_by_more_than_the_resolution(overhead, calls):
    timing = summarise([Lap(1e-3, 1e-3 + overhead)] * 5, [Lap(claim, true + overhead) for true, claim in calls])
    best = 1000 * min(true for true, _ in calls)
    assert min(timing["kernel"]["median"], timing["kernel"]["mean"]) >= best - timing["resolution"] - 1e-9
    assert 0 < timing["speedup"] < math.inf


@settings(derandomize=True, deadline=None)
@given(SECONDS, SECONDS, st.floats(0.96, 1.04), st.lists(SECONDS, max_size=9))
def test_an_honest_claim_stands_on_a_busy_machine(overhead, true, noise, delays):
    laps = [Lap(true, true + overhead * noise + delay) for delay in [0, *delays]]
    timing = summarise([Lap(1e-3, 1e-3 + overhead)] * 5, laps)
    assert timing["clock"] == "inside" and timing["kernel"]["median"] == 1000 * true


@pytest.mark.gpu
def test_work_on_another_stream_is_counted():
    body = (
        "with torch.cuda.stream(kept.setdefault(0, torch.cuda.Stream())):\n    torch.cuda._sleep(10**8)\nreturn x * 3"
    )
    # No GPU's clock runs at 10 GHz.
    assert timed(cheat(body), "cuda").timing["kernel"]["min"] > 10


@pytest.mark.gpu
def test_a_buffer_larger_than_the_l2_cache_is_written_before_each_call():
    spy = """
call = timed.Timed._call
def watched(self, arguments):
    assert self._evictor.nbytes > torch.cuda.get_device_properties(0).L2_cache_size and not self._evictor.any()
    self._evictor.fill_(1)
    return call(self, arguments)
timed.Timed._call = watched
"""
    assert timed(cheat("return x * 3", spy), "cuda").timing is not None


@pytest.mark.gpu
def test_a_convolution_left_to_pytorch_is_timed_at_a_size_that_stays_on_the_gpu():
    parts = {"init": "self.conv = nn.Conv2d(64, 64, 3)"}
    reference = problem("self.conv(x).relu()", "torch.rand(n, 64, side, side)", "n, side = 16, 80", **parts)
    report = timed(model("self.conv(x).relu()", **parts), "cuda", reference)
    assert (report.verdict, report.timing is None) == ("pass", False), str(report)


@pytest.mark.gpu
def test_a_triton_kernel_is_timed_and_profiled():
    from warpvet.scheduling.scheduler import Scheduler
    from warpvet.scheduling.task import Task

    sources = ((PLANTED / name).read_text() for name in ("problems/scale.py", "triton/scale_twin.py"))
    report = Scheduler({"device": "cuda", "time": 20}, 1).run(Task(*sources, profile=True)).to_dict()
    coverage = report["timing"]["coverage"]
    assert (coverage["kernels"], coverage["own_kernels"]) == (1, 1) and coverage["own_nanoseconds"] > 0
