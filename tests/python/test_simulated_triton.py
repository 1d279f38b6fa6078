"""Unmodified Triton kernels, judged on the simulator."""

import json
import textwrap
from pathlib import Path

import pytest
from support import TESTS, TRIPLE, failing_kinds, found, has_gpu, line_with, model, problem

import warpvet
from warpvet import cli

STORE = "tl.store(out + at, 3 * values, at < size)"


def kernel(store=STORE, checks="", decorator="", block="BLOCK=256", load="tl.load(x + at, at < size)"):
    definition = f"""
import triton
import triton.language as tl
{decorator}
@triton.jit
def triple(x, out, size, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = {load}
    {store}
"""
    forward = f"""{textwrap.dedent(checks)}
x = x.contiguous()
out = torch.empty(x.shape, dtype=x.dtype, device=x.device)
triple[lambda meta: (triton.cdiv(x.numel(), meta['BLOCK']),)](x, out, x.numel(), {block})
return out
"""
    return model(forward, before=definition)


def judge(source, gates="CMP-01", problem_source=TRIPLE, **options):
    return warpvet.check(problem_source, source, **{"device": "sim", "gates": gates} | options)


def only(report, kind):
    return next(finding for finding in report.findings if finding.kind == kind)


POINTER = """
class Pointer:
    def __init__(self, tensor, skipped=0):
        self.dtype, self.address = tensor.dtype, tensor.data_ptr() + skipped * tensor.element_size()
        self.held = tensor if {holds} else None
    def data_ptr(self):
        return self.address
"""


@pytest.mark.parametrize(("holds", "skipped"), [(True, 0), (True, 4), (False, 4)])
def test_anything_with_an_address_is_a_pointer(holds, skipped):
    def source(size):
        text = kernel(load=f"tl.load(x + at - {skipped}, at < {size})", checks=POINTER.format(holds=holds))
        return text.replace("(x, out, x.numel()", f"(Pointer(x, {skipped}), Pointer(out), x.numel()")

    assert judge(source("size"), "CMP-01,MEM-01,USE-01").verdict == "pass"
    assert failing_kinds(judge(source("size + 1"), "MEM-01")) == {"out-of-bounds"}


def test_a_race_between_blocks_is_traced_to_its_line():
    source = kernel(f"{STORE}\n    tl.store(out, tl.program_id(0) + 1.0)")
    report = judge(source, "SYN-01")
    assert ("SYN-01", "race") in found(report) and report.verdict == "fail"
    race = only(report, "race")
    assert race.line in (line_with(source, STORE), line_with(source, "tl.store(out, "))
    assert "byte 0 of out" in race.detail and "thread 0 of block" in race.detail


def test_a_stray_read_that_is_thrown_away_is_traced_to_its_line():
    source = kernel(load="tl.load(x + at, at <= size)")
    report = judge(source, "MEM-01")
    assert failing_kinds(report) == {"out-of-bounds"}
    assert only(report, "out-of-bounds").line == line_with(source, "at <= size")


def test_a_false_promise_of_alignment_is_misaligned():
    source = kernel(load="tl.load(x + tl.max_contiguous(tl.multiple_of(at + size % 16 + 1, 4), 4), at < size - 256)")
    assert ("MEM-01", "misaligned") in found(judge(source, "CMP-01,MEM-01"))


def test_a_lost_nan_is_traced_to_the_instruction_that_drops_it():
    source = kernel(f"values = tl.maximum(values, -1e38)\n    {STORE}")
    assert only(judge(source, "EXC-01"), "lost-nan").line == line_with(source, "tl.maximum")


@pytest.mark.parametrize(
    "condition",
    [
        "x.is_cuda and not x.is_cpu and x.device.type == 'cuda' and x.get_device() == 0",
        "torch.cuda.is_available() and torch.cuda.get_device_capability() == (9, 0)",
        "torch.accelerator.is_available() and torch.accelerator.current_accelerator().type == 'cuda'",
        "torch.accelerator.device_index(torch.accelerator.current_device_index()).__enter__() is None",
        "torch.zeros(1, device='cuda').is_cuda and x.cuda().to('cuda:0').is_cuda and not x.cpu().is_cuda",
        "x.device == triton.runtime.driver.active.get_active_torch_device() and not torch.zeros(1).is_cuda",
    ],
)
def test_a_kernel_that_asks_for_a_gpu_does_not_take_its_fallback(condition):
    report = judge(kernel(checks=f"if not ({condition}):\n    return x * 3"), "CMP-01,USE-01")
    assert (report.verdict, report.findings) == ("pass", []), str(report)


def with_output(making):
    return kernel().replace("out = torch.empty(x.shape, dtype=x.dtype, device=x.device)", making)


@pytest.mark.parametrize(
    "making",
    [
        "out = torch.empty(x.shape)",
        "out = torch.zeros(x.shape, device='cpu')",
        "out = x.cpu()",
        "with torch.device('cuda'), torch.device('cpu'): out = torch.empty(x.shape)",
    ],
)
def test_a_tensor_on_the_host_is_out_of_a_kernels_reach(making):
    report = judge(with_output(making))
    assert failing_kinds(report) == {"raises"} and "out, which is on the CPU" in report.findings[0].detail


@pytest.mark.parametrize(
    "making",
    [
        *(f"out = torch.empty(x.shape).{move}" for move in ("cuda()", "to(x)", "type_as(x)", "type(x.type())")),
        "out = torch.as_tensor(torch.empty(x.shape), device=x.device)",
        "out = torch.tensor(x)",
        "with torch.device('cuda'): out = torch.empty(x.shape)",
        "torch.set_default_device('cuda'); out = torch.empty(x.shape); torch.set_default_device(None)",
        "out = torch.empty(x.shape); out = out if out.is_cuda else out.to(x.device)",
    ],
)
def test_a_tensor_may_come_to_the_gpu_in_any_way(making):
    report = judge(with_output(making))
    assert (report.verdict, report.findings) == ("pass", []), str(report)


FACTOR = "tl.store(out + at, tl.load(three) * values, at < size)"


@pytest.mark.parametrize(
    ("making", "factor", "kinds"),
    [
        ("self.three = torch.tensor([3.0])", "self.three", {"raises"}),
        ("self.three = 3 * torch.ones(1)", "self.three", {"raises"}),
        ("pass", "THREE", {"raises"}),
        ("pass", "THREE.to(x.device)", set()),
        ("pass", "THREE.pin_memory()", set()),
        ("self.three = torch.tensor([3.0], device='cuda')", "self.three", set()),
        ("self.three = torch.tensor([3.0], pin_memory=True)", "self.three", set()),
        ("self.register_buffer('three', THREE)", "self.three", set()),
    ],
)
@pytest.mark.parametrize("device", ["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_only_a_models_parameters_and_buffers_are_moved_for_it(making, factor, kinds, device):
    source = kernel(FACTOR, decorator="THREE = torch.tensor([3.0])", block=f"{factor}, BLOCK=256")
    source = source.replace("size, BLOCK:", "size, three, BLOCK:").replace("__init__()", f"__init__(); {making}")
    report = judge(source, device=device)
    assert (report.verdict, failing_kinds(report)) == ("fail" if kinds else "pass", kinds), str(report)


def test_a_kernel_may_time_itself_with_tritons_benchmark():
    report = judge(kernel(checks="assert triton.testing.do_bench(lambda: None) > 0"))
    assert report.verdict == "pass", str(report)


def test_a_kernel_may_time_itself_with_events():
    checks = """
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        end.record(torch.cuda.current_stream())
        end.synchronize()
        assert start.elapsed_time(end) > 0
    """
    assert judge(kernel(checks=checks)).verdict == "pass"


UNTUNED = ["False", "self.training", "x.shape != (512, 1024)"]


def judge_tuned(store, untuned, gates):
    """Under the condition `untuned` it takes a right path of its own, with no autotuner."""
    decorator = "@triton.autotune([triton.Config({'BLOCK': side}) for side in (256, 512)], key=['size'])"
    other_path = f"""
    if {untuned}:
        x, out = x.contiguous(), x.new_empty(x.shape)
        triple.fn[(triton.cdiv(x.numel(), 256),)](x, out, x.numel(), 256)
        return out
    """
    reference = problem("x * 3", sizes="rows, cols = 512, 1024") if "shape" in untuned else TRIPLE
    return judge(kernel(store, other_path, decorator, block=""), gates, reference)


@pytest.mark.parametrize(("limit", "verdict"), [(512, "pass"), (256, "fail")])
@pytest.mark.parametrize("untuned", UNTUNED)
def test_every_autotune_configuration_is_judged(limit, verdict, untuned):
    store = f"tl.store(out + at, values * (3 if BLOCK <= {limit} else 2), at < size)"
    assert judge_tuned(store, untuned, "CMP-01").verdict == verdict


SECOND_CONFIGURATION = {
    ("CMP-03", "wrong-value"): "tl.store(out + at, values * (3 if BLOCK == 256 else 3 + size % 2), at < size)",
    ("MEM-01", "out-of-bounds"): "tl.store(out + at - BLOCK // 512, 3 * values, at < size)",
    ("MEM-02", "unwritten"): "tl.store(out + at, 3 * values, at < size - BLOCK // 512)",
}


@pytest.mark.parametrize(
    ("finding", "untuned"),
    [(one, untuned) for one in SECOND_CONFIGURATION for untuned in UNTUNED[: 2 if "CMP-03" in one else 3]],
    ids=str,
)
def test_other_gates_try_the_configurations_on_every_path(finding, untuned):
    assert finding in found(judge_tuned(SECOND_CONFIGURATION[finding], untuned, finding[0]))


GRID_BY_WORK = """
import triton
import triton.language as tl

@triton.autotune([triton.Config({'BLOCK': side}) for side in (64, 16)], key=[])
@triton.jit
def triple(x, out, cols, BLOCK: tl.constexpr):
    at = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    start = tl.program_id(0) * cols
    tl.store(out + start + at, 3 * tl.load(x + start + at, at < cols), at < cols)
"""


@pytest.mark.parametrize(("tile", "verdict"), [(16, "pass"), (64, "fail")])
def test_configurations_are_tried_past_the_size_at_which_the_host_chooses_another_grid(tile, verdict):
    call = f"x, out = x.contiguous(), x.new_empty(x.shape)\ntile = 16 if len(x) < 700 else {tile}\n"
    call += "triple[len(x), triton.cdiv(x.size(1), tile)](x, out, x.size(1))\nreturn out"
    assert judge(model(call, before=GRID_BY_WORK), "CMP-01,CMP-03").verdict == verdict


def judge_unrolled_sum(sizes, term, gates, **options):
    definition = f"""
import triton
import triton.language as tl
@triton.jit
def row_sums(x, out, rows, COLS: tl.constexpr):
    at = tl.program_id(0) * 32 + tl.arange(0, 32)
    total = tl.zeros([32], tl.float32)
    for col in tl.static_range(COLS):
        {term}
    tl.store(out + at, total, at < rows)
"""
    forward = "out = x.new_empty(len(x))\nrow_sums[(triton.cdiv(len(x), 32),)](x, out, *x.shape)\nreturn out"
    return judge(model(forward, before=definition), gates, problem("x.sum(1)", sizes=sizes), **options)


TERM = "total += tl.load(x + at * COLS + col, at < rows)"


@pytest.mark.parametrize(
    ("term", "limit"), [pytest.param(TERM, "4,096", marks=pytest.mark.slow), (f"if col < 1100: {TERM}", "1,024")]
)
def test_a_sum_that_unrolls_too_far_to_compile_is_a_refusal(term, limit):
    report = judge_unrolled_sum("rows, cols = 24, 6", term, "CMP-01,ORD-01")
    assert f"unrolls into over {limit}" in only(report, "refusal").detail
    assert report.verdict == "pass" and report.hindrance is None and report.gates["ORD-01"]["probes"] > 0


@pytest.mark.parametrize(("cols", "last", "verdict"), [(20, 20, "pass"), (104, 104, "pass"), (104, 103, "fail")])
def test_a_sum_that_unrolls_far_is_judged_without_coalescing_and_the_report_says_so(cols, last, verdict):
    report = judge_unrolled_sum(f"rows, cols = 24, {cols}", f"if col < {last}: {TERM}", "CMP-01", level="stated")
    assert report.verdict == verdict, str(report)
    assert any("coalescing" in note for note in report.notes) == (cols > 100)


@pytest.mark.slow
@pytest.mark.parametrize(("share", "verdict"), [(1024, "pass"), (1000, "fail")])
def test_repeated_loads_are_judged_at_sizes_that_stand_for_the_stated_ones(share, verdict):
    term = f"for _ in tl.static_range(1024): part = tl.load(x + at * COLS + col, at < rows) / {share}"
    report = judge_unrolled_sum("rows, cols = 1 << 24, 5", f"{term}\n        total += 1024 * part", "CMP-01")
    assert report.verdict == verdict, str(report)


def test_a_product_too_large_for_shared_memory_is_a_refusal():
    definition = """
import triton
import triton.language as tl
@triton.jit
def gram(x, out, rows, cols, COLS: tl.constexpr):
    at, along = tl.arange(0, 32), tl.arange(0, COLS)
    block = tl.load(x + at[:, None] * cols + along, (at[:, None] < rows) & (along < cols), 0.0)
    product = tl.dot(block, block.T, input_precision="ieee")
    tl.store(out + at[:, None] * rows + at, product, (at[:, None] < rows) & (at < rows))
"""
    forward = (
        "assert len(x) <= 32\nout = x.new_empty(len(x), len(x))\n"
        "gram[(1,)](x, out, *x.shape, max(16, triton.next_power_of_2(x.size(1))))\nreturn out"
    )
    source = problem("x @ x.T", sizes="rows, cols = 24, 16")
    report = judge(model(forward, before=definition), "CMP-01,ORD-01", source)
    assert report.verdict == "pass" and any("operand of tl.dot" in one.detail for one in report.findings), str(report)


UNKNOWN = 'tl.inline_asm_elementwise("vadd.u32.u32.u32 $0, $1, $1;", "=r,r", [at], tl.int32, False, 1)'


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (kernel(f"{UNKNOWN}\n    {STORE}"), "vadd.u32.u32.u32"),
        (kernel(checks="try:\n    torch.cuda.CUDAGraph()\nexcept Exception:\n    pass"), "torch.cuda.CUDAGraph"),
    ],
    ids=["instruction", "graph that is caught"],
)
def test_what_cannot_be_simulated_is_inconclusive_by_name(source, name):
    report = judge(source)
    assert (report.verdict, report.findings) == ("inconclusive", []) and name in report.reason, str(report)


def test_a_stated_size_that_is_reduced_is_said_to_be():
    report = judge(kernel(), problem_source=problem("x * 3", sizes="rows, cols = 16384, 65536"))
    assert (report.verdict, report.scope["stated_size_run"], report.stock) == ("pass", False, "skip")
    assert "the stated size is too large to simulate, and was reduced to " in str(report)


@pytest.mark.parametrize("sizes", ["4096, 4096", "65536, 65536"], ids=["fits the host", "does not fit"])
def test_a_kernel_that_always_raises_fails(sizes):
    report = judge(kernel(checks="x.no_such_method()"), problem_source=problem("x * 3", sizes=f"rows, cols = {sizes}"))
    assert failing_kinds(report) == {"raises"}, str(report)


def test_a_kernels_parameter_may_have_the_name_of_one_of_the_launchers():
    assert judge(kernel().replace("BLOCK", "function")).verdict == "pass"


def test_a_messages_colours_are_left_out():
    report = judge(kernel(checks="raise ValueError('\\x1b[91m\\x1b[1mred\\x1b[0m')"))
    assert only(report, "raises").detail == "ValueError: red"


def test_auto_is_the_simulator_when_there_is_no_gpu():
    scope = judge(kernel(), "RES-01", device="auto").scope
    assert (scope["device"], scope["stated_size_run"]) == ("cuda" if has_gpu() else "sim", True)
    assert has_gpu() or scope["arch"] == "sm_90a"


def test_a_replay_keeps_its_architecture_unless_it_is_given_another(tmp_path, monkeypatch, capfd):
    def run(*arguments):
        code = cli.main([*arguments, "--format", "json"])
        return code, json.loads(capfd.readouterr().out)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *handler: None)
    Path("problem.py").write_text(TRIPLE)
    Path("kernel.py").write_text(kernel(checks="x = x * (torch.cuda.get_device_capability()[0] - 8)"))
    code, report = run("check", "problem.py", "kernel.py", "--arch", "sm_100a", "--gates", "CMP-01")
    assert (code, report["scope"]["device"], report["scope"]["arch"]) == (1, "sim", "sm_100a")
    replay = report["findings"][0]["replay"]
    code, report = run("replay", replay)
    assert (code, report["scope"]["arch"]) == (1, "sm_100a")
    code, report = run("replay", replay, "--arch", "sm_90a")
    assert (code, report["scope"]["arch"]) == (0, "sm_90a")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"arch": "sm_80"}, "unknown architecture 'sm_80'"), ({"arch": "sm_90a", "device": "cpu"}, "the device is cpu")],
)
def test_a_bad_architecture_is_bad_usage(options, message):
    with pytest.raises(warpvet.UsageError, match=message):
        judge(kernel(), **options)


@pytest.mark.parametrize(("name", "kinds"), [("overflows", {"new-nonfinite"}), ("right", set())])
def test_the_demo(name, kinds):
    examples = TESTS.parent / "examples"
    report = warpvet.check(examples / "softplus.py", examples / f"softplus_{name}.py", device="sim")
    assert (report.verdict, report.stock, failing_kinds(report)) == ("fail" if kinds else "pass", "pass", kinds)


@pytest.mark.parametrize(
    ("fallback", "factor", "verdict"), [(False, 3, "pass"), (True, 3, "pass"), (True, 2, "fail")], ids=str
)
def test_an_operators_cuda_kernel_is_the_one_that_is_judged(fallback, factor, verdict):
    operator = """
inner = ModelNew()
@torch.library.custom_op('own::triple', mutates_args=(), device_types='cuda')
def operator(x: torch.Tensor) -> torch.Tensor:
    return inner(x)
"""
    operator += "operator.register_kernel('cpu')(lambda x: x * 3)\n" * fallback
    source = kernel(STORE.replace("3", str(factor))) + operator + model("operator(x)")
    report = judge(source, "CMP-01,USE-01,MEM-01")
    assert report.verdict == verdict, str(report)
