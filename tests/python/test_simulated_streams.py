"""Streams, events, generators and the host's tensors on the simulator."""

import concurrent.futures
import functools
import random

import pytest
import torch
from support import ROWS, TRIPLE, check, failing_kinds, model, problem

from warpvet.worker.devices.simulated.streams import Streams

START = "caller, side = torch.cuda.current_stream(), torch.cuda.Stream()\n"
DEFAULT = """x.sum().item()
with torch.cuda.stream(torch.cuda.default_stream()):
    out = x * 3
caller.wait_stream(torch.cuda.default_stream())
return out"""
DRAINED = DEFAULT.replace("x.sum().item()", "torch.cuda.synchronize()")
HALVES = """out = torch.empty_like(x)
side.wait_stream(caller)
with torch.cuda.stream(side):
    torch.mul(x[:, 1::2], 3, out=out[:, 1::2])
out[:, ::2] = x[:, ::2] * 3
caller.wait_stream(side)
return out"""
EVENT = """ready, done = caller.record_event(), torch.cuda.Event()
with side:
    ready.wait()
    out = x * 3
    done.record()
caller.wait_event(done)
return out"""
THREE = """other = torch.cuda.Stream()
side.wait_stream(caller)
with torch.cuda.stream(side):
    twice = x * 2
other.wait_stream(side)
with torch.cuda.stream(other):
    out = twice + x
other.synchronize()
return out"""
THREAD = """import threading
out = torch.zeros_like(x)
def fill():
    with torch.cuda.stream(caller):
        out.copy_(x * 3)
thread = threading.Thread(target=fill)
thread.start()
thread.join()
return out"""
REUSED = """scratch = x * 3
side.wait_stream(caller)
with torch.cuda.stream(side):
    out = scratch * 2
    out /= 2
caller.wait_stream(side) # Before it is reused.
scratch.zero_()
caller.wait_stream(side)
return out"""
HOST_WAITS = """x.sum().item()
with torch.cuda.stream(side):
    out = x * 3
    out.cpu()
return out"""
FREED = """twice = x * 2
side.wait_stream(caller)
with torch.cuda.stream(side):
    out = twice / 2
twice.record_stream(side)
del twice
rest = x * 2
caller.wait_stream(side)
return out + rest"""
KEPT = FREED.replace("twice.record_stream(side)", "alias = twice.data")
JOINED = FREED.replace("twice.record_stream(side)", "caller.wait_event(side.record_event())")
BORROWED = """side.wait_stream(caller)
with torch.cuda.stream(side):
    twice = x * 2
caller.wait_stream(side)
out = twice / 2
twice.record_stream(caller)
del twice
with torch.cuda.stream(side):
    rest = x * 2
caller.wait_stream(side)
return out + rest"""
AWAITED = BORROWED.replace("twice.record_stream(caller)", "side.wait_stream(caller)")
RELAYED = "other = torch.cuda.Stream()\n" + BORROWED.replace(
    "caller.wait_stream(side)\nout = twice / 2\ntwice.record_stream(caller)",
    "other.wait_stream(side)\nwith other:\n    out = twice / 2\ntwice.record_stream(other)",
).replace("return", "caller.wait_stream(other)\nreturn")
BODIES = (
    "BORROWED",
    "DRAINED",
    "AWAITED",
    "RELAYED",
    "HALVES",
    "EVENT",
    "THREE",
    "THREAD",
    "REUSED",
    "HOST_WAITS",
    "DEFAULT",
    "FREED",
    "KEPT",
    "JOINED",
)


@pytest.mark.parametrize("device", ["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("body", "dropped", "kinds"),
    [
        (HALVES, "", set()),
        (HALVES, "side.wait_stream(caller)", {"wrong-stream"}),
        (HALVES, "caller.wait_stream(side)", {"late-work"}),
        (EVENT, "", set()),
        (EVENT, "ready.wait()", {"wrong-stream"}),
        (EVENT, "done.record()", {"late-work"}),
        (THREE, "", set()),
        (THREE, "other.wait_stream(side)", {"wrong-stream"}),
        (THREAD, "", set()),
        (THREAD, "with torch.cuda.stream(caller):\n        ", {"wrong-stream"}),
        (REUSED, "", set()),
        (REUSED, "caller.wait_stream(side) # Before it is reused.", {"wrong-value"}),
        (HOST_WAITS, "", set()),
        (HOST_WAITS, "x.sum().item()", {"wrong-stream"}),
        (DEFAULT, "", set()),
        (DEFAULT, "caller.wait_stream(torch.cuda.default_stream())", {"wrong-stream"}),
        (DRAINED, "", set()),
        (DRAINED, "caller.wait_stream(torch.cuda.default_stream())", {"wrong-stream"}),
        (FREED, "", set()),
        (FREED, "twice.record_stream(side)", {"new-nonfinite"}),
        (KEPT, "", set()),
        (JOINED, "", set()),
        (BORROWED, "", set()),
        (BORROWED, "twice.record_stream(caller)", {"new-nonfinite"}),
        (AWAITED, "", set()),
        (RELAYED, "", set()),
        (RELAYED, "twice.record_stream(other)", {"new-nonfinite"}),
    ],
    ids=lambda value: next((name.lower() for name in BODIES if globals()[name] == value), str(value).strip()),
)
def test_each_wait_is_needed(body, dropped, kinds, device):
    report = check(TRIPLE, model(START + body.replace(dropped or "\0", "")), device, gates="CMP-01,SYN-01")
    assert report.verdict == ("fail" if kinds else "pass") and failing_kinds(report) >= kinds, str(report)


@pytest.mark.parametrize("device", ["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("body", [FREED, BORROWED], ids=["a side stream reads", "the caller's reads"])
@pytest.mark.parametrize("verdict", ["pass", "fail"])
def test_what_a_launch_reads_on_another_stream_must_be_recorded(body, verdict, device):
    body = body.replace("x * 2", "scaled(x, 2)").replace("twice / 2", "scaled(twice, 0.5)")
    body = body if verdict == "pass" else body.replace("twice.record_stream", "id")
    report = check(TRIPLE, model(START + body, before=ROWS), device, gates="CMP-01,SYN-01", level="stated")
    assert report.verdict == verdict and ("call record_stream" in str(report)) == (verdict == "fail"), str(report)


def launch(order, cells, work):
    order.launch(work, [cells.untyped_storage()], work)


def mix(cells, to, source):
    cells[to] = (cells[to] + 2 * cells[source] + 1) % 251


def in_a_thread(work):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(work).result()


@pytest.mark.parametrize("seed", range(30))
def test_work_that_waits_for_what_it_needs_gives_the_result_of_one_stream(seed):
    draw, order = random.Random(seed), Streams()
    streams = [order.default, *(order.create(draw.random() < 0.3) for _ in range(3))]
    cells, expected, last_user = torch.arange(6.0), torch.arange(6.0), {}

    def step():
        order.current = draw.choice(streams)
        to, source = draw.sample(range(6), 2)
        if draw.random() < 0.2:
            order.delay()
        if draw.random() < 0.1:
            order.synchronize(order.record(draw.choice(streams)))
        for cell in (to, source):
            order.wait(order.current, last_user.get(cell, frozenset()))
        launch(order, cells, functools.partial(mix, cells, to, source))
        last_user[to] = last_user[source] = order.record(order.current)
        mix(expected, to, source)

    for _ in range(40):
        in_a_thread(step) if draw.random() < 0.3 else step()
    order.synchronize()
    assert torch.equal(cells, expected)


@pytest.mark.parametrize("seed", range(30))
def test_a_delayed_stream_gives_the_result_of_running_last(seed):
    draw, order, cells, expected = random.Random(seed), Streams(), torch.arange(6.0), torch.arange(6.0)
    prompt, late = order.create(), order.create()
    with order.on(late):
        order.delay()
    steps = [(draw.choice([prompt, late]), *draw.sample(range(6), 2)) for _ in range(20)]
    for stream, to, source in steps:
        with order.on(stream):
            launch(order, cells, functools.partial(mix, cells, to, source))
    for _, to, source in sorted(steps, key=lambda step: step[0] is late):
        mix(expected, to, source)
    order.synchronize()
    assert torch.equal(cells, expected)


def test_another_threads_stream_hides_nothing_from_the_caller():
    order, cell = Streams(), torch.ones(1)
    order.delay()
    launch(order, cell, lambda: cell.fill_(2))
    in_a_thread(lambda: setattr(order, "current", order.create()))
    assert cell.item() == 2


@pytest.mark.parametrize(
    ("reference", "body", "kinds"),
    [
        ("x * 3", "x.cpu() * 3", {"wrong-device"}),
        ("x * 3", "torch.empty(x.shape).copy_(x * 3)", {"wrong-device"}),
        ("x * 3", "(x.cpu() * 3).to(x.device)", set()),
        ("x * 3", "x * (torch.ones(x.shape) * 3).to(x)", set()),
        ("torch.ones(x.shape).copy_(x) * 3", "x.cpu() * 3", set()),
    ],
)
def test_a_result_must_be_where_the_references_is(reference, body, kinds):
    report = check(problem(reference), model(body), "sim", gates="CMP-01,RES-01")
    assert (report.verdict, failing_kinds(report)) == ("fail" if kinds else "pass", kinds), str(report)


@pytest.mark.parametrize("device", ["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("init", "body", "verdict"),
    [
        ("self.three = torch.tensor([3.0])", "(x + 0) * self.three", "fail"),
        ("self.three = torch.from_numpy(torch.tensor([3.0]).numpy())", "x * self.three", "fail"),
        ("self.layers = [nn.LayerNorm(1)]", "3 * x * self.layers[0].weight", "fail"),
        ("", "x * torch.tensor([3.0])", "fail"),
        ("self.three = torch.tensor(3.0)", "x * self.three", "pass"),
        ("self.norm = nn.LayerNorm(1); self.norm.bias.data += torch.zeros(1)", "x * 3", "pass"),
        ("", "x[torch.arange(len(x))] * 3", "pass"),
        ("", "x * (torch.Tensor([1]) * torch.tensor([3.0])).to(x)", "pass"),
        ("", "x * (torch.ones_like(x, device='cpu') * torch.tensor([3.0])).to(x)", "pass"),
        ("", "torch.from_numpy(x.numpy() * 3).to(x)", "fail"),
        ("", "torch.from_numpy(x.cpu().numpy() * 3).to(x)", "pass"),
        ("", "(x.type(torch.FloatTensor) * torch.tensor([3.0])).to(x)", "pass"),
    ],
)
def test_arithmetic_needs_its_tensors_on_one_device(init, body, verdict, device):
    report = check(TRIPLE, model(body, init), device, gates="CMP-01", level="stated", fail_fast=True)
    assert report.verdict == verdict and failing_kinds(report) <= {"raises"}, str(report)


def test_a_generator_on_the_gpu():
    body = """source = torch.Generator(device=x.device).manual_seed(3)
state = torch.cuda.get_rng_state()
order = torch.randperm(x.size(0), generator=source, device='cuda')
torch.cuda.set_rng_state(state)
return (x[order] * 3)[order.argsort()]"""
    assert check(TRIPLE, model(body), "sim", gates="CMP-01").verdict == "pass"


STAGED = """side.wait_stream(caller)
with torch.cuda.stream(side):
    self.staged[0].copy_(self.w)
caller.wait_stream(side)
return x * self.staged[0]"""
STAGED_BY_DEFAULT = STAGED.replace("side.wait_stream(caller)", "side = torch.cuda.default_stream()\nx.sum().item()")


@pytest.mark.parametrize("device", ["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    "body, dropped, kinds",
    [
        (STAGED, "", set()),
        (STAGED, "side.wait_stream(caller)", {"wrong-stream"}),
        (STAGED_BY_DEFAULT, "", set()),
        (STAGED_BY_DEFAULT, "caller.wait_stream(side)", {"wrong-stream"}),
    ],
    ids=["staged", "before they arrive", "staged on the default stream", "not waited for"],
)
def test_work_that_reads_only_weights_needs_its_waits(body, dropped, kinds, device):
    init = "self.w = nn.Parameter(torch.rand(1))\nself.staged = []"
    start = (
        START + "if not self.staged:\n    self.staged.append(torch.empty_like(self.w))\n    torch.cuda.synchronize()\n"
    )
    kernel = model(start + body.replace(dropped or "\0", ""), init)
    report = check(problem("x * self.w", init=init), kernel, device, gates="CMP-01,SYN-01")
    assert failing_kinds(report) == kinds and report.verdict == ("fail" if kinds else "pass"), str(report)
