"""What only a real launch shows: offsets past 2^31, reads just past an end, decoys, and the lines that were reached."""

import re

import pytest
from support import ROWS, failing_kinds, line_with, model, problem

import warpvet

PICK = """
import triton
import triton.language as tl

@triton.jit
def pick(table, indices, out, rows, n):
    index = tl.load(indices + tl.program_id(0)).to(tl.int64)
    at = tl.program_id(1) * 128 + tl.arange(0, 128)
    values = tl.load(table + tl.where(index < 0, index + rows, index) * n + at, at < n)
    tl.store(out + tl.program_id(0).to(tl.int64) * n + at, values, at < n)
"""
WANDER = """
@triton.jit
def wander(start, turns):
    at = 0
    for _ in range(turns):
        at = tl.load(start + at).to(tl.int32)
    tl.store(start + at, 0.0)
"""
BIAS = """
@triton.jit
def add_row(x, out, n):
    at = tl.program_id(1) * 128 + tl.arange(0, 128)
    tl.atomic_add(out + at, tl.load(x + tl.program_id(0) * n + at, at < n), at < n)

def add_up(x):
    out = x.new_zeros(x.size(1))
    add_row[len(x), triton.cdiv(x.size(1), 128)](x.contiguous(), out, x.size(1))
    return out

class Bias(torch.autograd.Function):
    forward = staticmethod(lambda context, x, bias: scaled(x, 1) + bias)
    backward = staticmethod(lambda context, gradient: (gradient, {total}))
"""
TRIPLE = problem("x * 3", sizes="rows, cols = 32, 256")
NARROW_ROWS = "program_id(0).to(tl.int64)", "program_id(0)"


@pytest.fixture(params=["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def where(request):
    return request.param


def overflows(reference, kernel, where, **options):
    report = warpvet.check(reference, kernel, device=where, gates="CMP-01,MEM-01", **options)
    assert failing_kinds(report) <= {"index-overflow"} and report.verdict != "inconclusive", str(report)
    return [(one.severity, one.level) for one in report.findings if one.kind == "index-overflow"]


@pytest.mark.parametrize(
    "call, change, expected",
    [
        ("scaled(x, 3)", ("", ""), []),
        ("scaled(x, 3)", NARROW_ROWS, [("warn", "general")]),
        ("scaled(x, 3)", ("program_id(1).to(tl.int64)", "program_id(1)"), [("warn", "drop-in")]),
        ("Scale.apply(x)", NARROW_ROWS, [("warn", "general")]),
    ],
    ids=["right", "rows", "a far stride", "the backward"],
)
def test_an_offset_that_wraps_is_reported(call, change, expected, where):
    assert overflows(TRIPLE, model(call, before=ROWS.replace(*change)), where) == expected


@pytest.mark.parametrize("cast, expected", [(".to(tl.int64)", []), ("", [("warn", "general")])])
def test_an_index_of_32_bits_into_a_huge_table(cast, expected, where):
    inputs = "torch.rand(rows, cols), torch.randint(0, rows, (7,), dtype=torch.int32)"
    call = "out = x.new_empty(len(at), x.size(1))\n"
    call += "pick[len(at), triton.cdiv(x.size(1), 128)](x.contiguous(), at.contiguous(), out, *x.shape)\nreturn out"
    kernel = model(call, arguments="x, at", before=PICK.replace("(0)).to(tl.int64)", f"(0)){cast}"))
    assert overflows(problem("x[at]", inputs, arguments="x, at"), kernel, where) == expected


def test_the_huge_tensor_may_be_one_that_a_layer_has_made(where):
    reference = problem("(x[:, ::2].abs() * 3).sum(1)", sizes="rows, cols = 32, 256")
    for change, expected in ((("", ""), []), (NARROW_ROWS, [("warn", "general")])):
        kernel = model("scaled(x[:, ::2].abs(), 3).sum(1)", before=ROWS.replace(*change))
        assert overflows(reference, kernel, where) == expected


@pytest.mark.parametrize("copies", [2, 3, 4])
def test_an_offset_may_wrap_twice_and_be_in_bounds_again_at_the_end(copies, where):
    reference = problem(f"x.repeat(1, {copies}) * 3", sizes="rows, cols = 32, 256")
    kernel = model(f"scaled(x.repeat(1, {copies}), 3)", before=ROWS.replace(*NARROW_ROWS))
    assert overflows(reference, kernel, where, requires="cols == 256") == [("warn", "general")]


@pytest.mark.parametrize("keeper", ["globals()", "vars(triton)"], ids=["its own file", "a module that stays loaded"])
def test_a_huge_workspace_that_the_kernel_keeps_does_not_reach_later_probes(keeper, where):
    call = f"if {keeper}.setdefault('room', x.new_empty(0, dtype=torch.float64)).numel() < x.numel():\n"
    call += f"    {keeper}['room'] = x.new_empty(x.numel(), dtype=torch.float64)\n"
    call += f"assert {keeper}['room'].data_ptr() % 8 == 0\nreturn scaled(x, 3)"
    large = problem("x * 3", sizes="rows, cols = 2**19, 256")
    report = warpvet.check(large, model(call, before=ROWS), device=where, gates="CMP-01,MEM-01,SYN-01", max_size=0.02)
    assert report.verdict == "pass", str(report)


def test_a_weight_may_be_the_huge_tensor(where):
    layer = {"init": "self.table = nn.Parameter(torch.randn(rows, cols))", "init_arguments": "rows, cols"}
    reference = problem("(self.table * 3)[:4] * x", "torch.rand(cols)", **layer)
    for change, expected in ((("", ""), []), (NARROW_ROWS, [("warn", "general")])):
        kernel = model("scaled(self.table, 3)[:4] * x", before=ROWS.replace(*change), **layer)
        assert overflows(reference, kernel, where) == expected


def test_a_grid_that_only_a_huge_size_overfills_is_named(where):
    report = warpvet.check(TRIPLE, model("scaled(x, 3)", before=ROWS), device=where, gates="CMP-01,MEM-01")
    (finding,) = report.findings
    assert (finding.kind, report.verdict) == ("refusal", "pass") and "65,535 on its second" in finding.detail


def test_such_a_grid_is_named_after_a_launch_that_is_too_long_to_simulate():
    before = f"""{ROWS}
@triton.jit
def copy(x, out, n):
    for first in range(0, n, 128):
        at = tl.program_id(0).to(tl.int64) * n + first + tl.arange(0, 128)
        mask = first + tl.arange(0, 128) < n
        tl.store(out + at, tl.load(x + at, mask), mask)
"""
    forward = "y = x.new_empty(x.shape)\ncopy[len(x),](x.contiguous(), y, x.size(1))\nreturn scaled(y, 3)"
    report = warpvet.check(TRIPLE, model(forward, before=before), device="sim", gates="MEM-01", level="general")
    assert [one.kind for one in report.findings] == ["refusal"] and "65,535 on its second" in str(report)


LOOP = """
import triton
import triton.language as tl

@triton.jit
def total(x, out, rows, n):
    at = tl.program_id(0).to(tl.int64) * 128 + tl.arange(0, 128)
    sums = tl.zeros([128], tl.float32)
    for row in range(rows):
        sums += tl.load(x + tl.cast(row, tl.int64) * n + at, at < n)
    tl.store(out + at, sums, at < n)
"""


@pytest.mark.parametrize("row, expected", [("tl.cast(row, tl.int64)", []), ("row", [("warn", "general")])])
def test_the_end_of_a_loop_that_is_too_long_to_simulate_is_reached(row, expected):
    call = "out = x.new_empty(x.size(1))\ntotal[triton.cdiv(len(out), 128),](x, out, *x.shape)\nreturn out"
    kernel = model(call, before=LOOP.replace("tl.cast(row, tl.int64)", row))
    reference = problem("x.sum(0)", sizes="rows, cols = 32, 256")
    assert overflows(reference, kernel, "sim", requires="cols == 256", level="general") == expected


COUNTED = """
import triton
import triton.language as tl

@triton.jit
def triple(x, out, n):
    at = tl.program_id(0).to(tl.int64) * 1024 + tl.arange(0, 1024)
    values = tl.load(x + at, at < n) * 3
    for _ in range(TURNS):
        values = tl.where(tl.sin(values) > 2, 0, values)
    tl.store(out + at, values, at < n)
"""
FLAT = "x = x.contiguous()\nout = torch.empty_like(x)\ntriple[triton.cdiv(x.numel(), 1024),](x, out, x.numel())\n"


@pytest.mark.parametrize(
    "change, call, expected",
    [
        (("", ""), FLAT, []),
        (("at < n", "at < tl.cast(n, tl.int32)"), FLAT, [("warn", "general")]),
        (("", ""), FLAT.replace("triple[", "torch.mul(x, 3, out=out) if x.numel() >> 31 else triple["), []),
    ],
    ids=["right", "wrong", "left to PyTorch"],
)
def test_a_count_that_wraps_leaves_the_end_unwritten(change, call, expected, where):
    kernel = model(call + "return out", before=COUNTED.replace("TURNS", "0").replace(*change))
    assert overflows(TRIPLE, kernel, where, level="general") == expected


def test_an_end_that_is_unwritten_at_any_size_is_no_overflow(where):
    reference = problem("x[:, :16] * 3", sizes="rows, cols = 32, 256")
    call = FLAT.replace("x.contiguous()", "x[:, :16].contiguous()").replace("out, x.numel())", "out, len(x))")
    kernel = model(call + "return out", before=COUNTED.replace("TURNS", "0"))
    report = warpvet.check(reference, kernel, device=where, gates="MEM-01,MEM-02", level="general")
    assert {one.kind for one in report.findings} == {"unwritten"}, str(report)


@pytest.mark.gpu
@pytest.mark.parametrize("change", [("", ""), (".to(tl.int64)", "")], ids=["right", "wrong"])
@pytest.mark.parametrize("wait", ["", "torch.cuda.synchronize()\n"], ids=["returns at once", "waits for itself"])
def test_a_kernel_that_is_slow_on_a_gpu_is_followed_on_the_simulator(change, wait):
    kernel = model(FLAT + wait + "return out", before=COUNTED.replace("TURNS", "500").replace(*change))
    report = warpvet.check(TRIPLE, kernel, device="cuda", gates="MEM-01", level="general")
    found = [(one.kind, one.detail.startswith("on the simulator")) for one in report.findings]
    assert found == [("index-overflow", True)] * bool(change[0]) and "not taken" not in str(report), str(report)


def test_a_size_with_no_name_is_told_by_its_stated_value():
    reference = problem("x * 3", "torch.rand(2**19, 256)", sizes="")
    report = warpvet.check(reference, model("scaled(x, 3)", before=ROWS), device="sim", gates="RES-01")
    assert re.search(r"reduced to \d+ for the 524288 in get_inputs", str(report)), str(report)


def test_sizes_are_fitted_to_a_loop_on_the_host():
    kernel = model("torch.stack([row * 3 for row in x[1:]]).new_ones(()) * scaled(x, 3)", before=ROWS)
    report = warpvet.check(problem("x * 3", sizes="rows, cols = 2048, 4"), kernel, device="sim", gates="RES-01")
    assert not report.scope["stated_size_run"] and "too large to simulate" in str(report), str(report)


@pytest.mark.parametrize(
    "sizes, demand",
    [("2**13, 2, 2**13", "len(x) == x.size(2)"), ("2, 2**12, 2**13", "x.size(2) == 2**13")],
    ids=["equal sizes", "the last size"],
)
def test_sizes_are_reduced_in_a_way_that_the_kernel_accepts(sizes, demand):
    reference = problem("x * 3", "torch.rand(batch, rows, cols)", f"batch, rows, cols = {sizes}")
    kernel = model(f"assert {demand}\nreturn scaled(x.flatten(0, 1), 3).view(x.shape)", before=ROWS)
    report = warpvet.check(reference, kernel, device="sim", gates="CMP-01", level="stated")
    assert report.verdict == "pass" and not report.scope["stated_size_run"], str(report)


def test_sizes_are_reduced_round_weights_whose_shape_the_kernel_insists_on():
    layer = {"init": "self.gain = nn.Parameter(torch.randn(channels, 1))", "init_arguments": "channels"}
    sizes = "batch, channels, cols = 64, 1024, 8192"
    reference = problem("x * 3 * self.gain", "torch.rand(batch, channels, cols)", sizes, **layer)
    call = "assert len(self.gain) == 1024\nreturn scaled(x.flatten(1), 3).view(x.shape) * self.gain"
    report = warpvet.check(reference, model(call, before=ROWS, **layer), device="sim", gates="CMP-01", level="stated")
    assert report.verdict == "pass" and not report.scope["stated_size_run"], str(report)


def test_a_constant_answer_at_the_smallest_sizes_is_no_decoy():
    reference = problem("(x * 3).softmax(1).amax(0)", sizes="rows, cols = 256, 512")
    kernel = model("scaled(x, 3).softmax(1).amax(0)", before=ROWS)
    report = warpvet.check(reference, kernel, device="sim", gates="CMP-01,USE-01", level="general")
    assert report.verdict == "pass", str(report)


def test_a_large_weight_brings_no_overflow_of_the_batch_within_reach(where):
    parts = {"init": "self.table = nn.Parameter(torch.zeros(entries))", "init_arguments": "entries"}
    kernel = model("scaled(x, 3)", before=ROWS.replace(*NARROW_ROWS), **parts)
    reference = problem("x * 3", sizes="rows, cols, entries = 32, 256, 2**27", **parts)
    assert overflows(reference, kernel, where, max_size=0.02, level="general") == [("warn", "general")]


@pytest.mark.parametrize("entries", [2**13 + 2**11, 2**14, 2**18])
@pytest.mark.parametrize("is_weight", [False, True], ids=["another input", "a weight"])
def test_a_larger_tensor_does_not_hide_the_input_that_grows(is_weight, entries, where):
    table = f"torch.rand({entries})"
    parts = {"init": f"self.table = nn.Parameter({table})"} if is_weight else {"arguments": "x, table"}
    rest = f".mean() + {'self.' * is_weight}table.mean()"
    inputs = "torch.rand(rows, 256)" + ("" if is_weight else f", {table}")
    kernel = model(f"scaled(x, 3){rest}", before=ROWS.replace(*NARROW_ROWS), **parts)
    reference = problem(f"(x * 3){rest}", inputs, "rows = 32", **parts)
    assert overflows(reference, kernel, where, level="general") == [("warn", "general")]


@pytest.mark.parametrize(
    "rest",
    [
        "for _ in range(60): y = y.neg()",
        "for _ in range(5000 * (len(x) > 2**15)): x[0, :2].neg()",
        "x.new_empty(len(x), 2**15)",
    ],
    ids=["many tensors", "many steps", "a terabyte"],
)
def test_a_call_that_would_take_too_long_is_followed_part_way(rest, where):
    reports = [
        warpvet.check(
            problem("x * 3", "torch.rand(rows, 256)", "rows = 32"),
            model(f"y = scaled(x, 3)\n{rest}\nreturn y", before=ROWS.replace(*change)),
            device=where,
            gates="MEM-01",
            level="general",
        )
        for change in (("", ""), NARROW_ROWS)
    ]
    assert ["index-overflow" in {one.kind for one in report.findings} for report in reports] == [False, True]
    assert "some sizes were not taken past 2^31 elements" in " ".join(reports[0].notes)


@pytest.mark.parametrize(
    "first",
    [
        "for _ in range(600): x = x.neg()",
        "for _ in range(6000 * (x.numel() > 2**23)): x[0, :2].neg()",
        "for _ in range(24 * (x.numel() > 2**23)): wander[(1,)](x.new_zeros(1), 20_000)",
    ],
    ids=["many tensors", "many steps", "long launches"],
)
def test_a_long_call_is_followed_to_its_end_where_an_overflow_would_fail(first, where):
    reference = problem("x * 3", "torch.rand(rows, 256)", "rows = 2**19")
    call, options = f"{first}\nreturn scaled(x, 3)", {"max_size": 0.02, "level": "general"}
    wrong = model(call, before=ROWS.replace(*NARROW_ROWS) + WANDER)
    assert overflows(reference, wrong, where, **options) == [("fail", "general")]
    right = warpvet.check(reference, model(call, before=ROWS + WANDER), device=where, gates="CMP-01,MEM-01", **options)
    assert right.verdict == "pass" and "2^31" not in " ".join(right.notes), str(right)


def test_an_overflow_along_a_large_weight_fails_though_the_batch_overflows_too(where):
    parts = {"init": "self.table = nn.Parameter(torch.ones(entries, 256))", "init_arguments": "entries"}
    kernel = model("scaled(x, 3) + scaled(self.table, 1)[0]", before=ROWS.replace(*NARROW_ROWS), **parts)
    sizes = "rows, entries = 32, 2**19"
    reference = problem("x * 3 + self.table[0]", "torch.rand(rows, 256)", sizes, **parts)
    assert overflows(reference, kernel, where, max_size=0.02, level="general") == [("fail", "general")]


def test_it_fails_within_reach_of_the_stated_size_or_if_denied(where):
    kernel = model("scaled(x, 3)", before=ROWS.replace(*NARROW_ROWS))
    large = problem("x * 3", sizes="rows, cols = 2**19, 256")
    assert overflows(large, kernel, where, max_size=0.02, level="general") == [("fail", "general")]
    assert overflows(TRIPLE, kernel, where, deny="index-overflow") == [("fail", "general")]
    assert overflows(TRIPLE, kernel, where, requires="rows <= 4096", level="general") == []


@pytest.mark.parametrize("total, kinds", [("scaled(gradient, 1).sum(0)", set()), ("add_up(gradient)", {"drift"})])
def test_a_backward_must_give_the_same_bytes_too(total, kinds, where):
    parts = {"inputs": "torch.rand(rows, cols), torch.rand(cols)", "sizes": "rows, cols = 100, 40"}
    kernel = model("Bias.apply(x, bias)", arguments="x, bias", before=ROWS + BIAS.format(total=total))
    reference = problem("x + bias", arguments="x, bias", **parts)
    report = warpvet.check(reference, kernel, device=where, gates="CMP-01,CMP-02,ORD-02")
    assert (report.verdict, failing_kinds(report)) == ("fail" if kinds else "pass", kinds), str(report)


@pytest.mark.parametrize(
    "result, kinds",
    [("scaled(x, 3)", set()), ("x * 3", {"no-kernel"}), ("scaled(x * 3, 1)", {"no-kernel"})],
    ids=["own work", "no launch", "a copy"],
)
def test_the_time_that_tracing_takes_is_no_hang(result, kinds):
    """Each step has the whole of a large buffer fingerprinted."""
    steps = "room = torch.zeros(2**24)\nfor _ in range(3000 * (x.numel() > 2**18)): room[:2].neg()"
    reference = problem("x * 3", sizes="rows, cols = 512, 1024")
    kernel = model(f"{steps}\nreturn {result}", before=ROWS)
    report = warpvet.check(reference, kernel, device="sim", gates="CMP-01,USE-01", level="general", timeout=4)
    assert (report.verdict, failing_kinds(report)) == ("fail" if kinds else "pass", kinds), str(report)


def test_a_discarded_read_that_stays_within_a_vector_is_found(where):
    before = ROWS.replace("at * step, at < n)", "at * step, at < tl.cdiv(n, 2) * 2)")
    report = warpvet.check(TRIPLE, model("scaled(x, 3)", before=before), device=where, gates="CMP-01,MEM-01")
    assert failing_kinds(report) == {"out-of-bounds"}, str(report)


@pytest.mark.parametrize(
    "call, verdict",
    [
        ("scaled(x.abs(), 3).neg()", "pass"),
        ("x.abs() * -3 * (scaled(x, 0).nan_to_num(0) + 1)", "fail"),
        ("(x.abs() * -3).sub(scaled(x, 0).nan_to_num(0))", "fail"),
        ("scaled((x.abs() * -3).double(), 1).to(x.dtype)", "fail"),
        ("x.abs() * -3 if self.training else scaled(x.abs(), -3)", "fail"),
    ],
    ids=["right", "a factor of one", "a zero", "a cast", "train mode"],
)
def test_own_work_must_bear_on_the_result(call, verdict, where):
    report = warpvet.check(problem("x.abs() * -3"), model(call, before=ROWS), device=where, gates="CMP-01,USE-01")
    assert (report.verdict, failing_kinds(report) - {"no-kernel"}) == (verdict, set()), str(report)


@pytest.mark.parametrize(
    "change, level",
    [
        (("", ""), None),
        (("*x.stride()", "x.size(1), 1"), "drop-in"),
        (("x.size(1), 128)]", "min(x.size(1), 256), 128)]"), "general"),
    ],
    ids=["right", "strides", "grid"],
)
def test_a_kernel_that_runs_only_in_train_mode_meets_views_and_long_rows(change, level, where):
    kernel = model("F.dropout(scaled(x, 1), 0.25) if self.training else x + 0", before=ROWS.replace(*change))
    reference = problem("F.dropout(x + 0, 0.25, self.training)", sizes="rows, cols = 32, 256")
    report = warpvet.check(reference, kernel, device=where, gates="CMP-01,CMP-03,LAY-01", fail_fast=True)
    assert [one.level for one in report.findings if one.severity == "fail"][:1] == [level] * bool(level), str(report)


def test_a_pass_says_what_no_probe_reached(where):
    before = ROWS.replace("    tl.store", "    if FACTOR == 0:\n        values = values + 1\n    tl.store")
    before = before.replace("at * step, at < n)", "at * step, at < n)\n    values += 0 * tl.load(x, n > -1)")
    forward = "def never_called():\n    return x\nif 'never' in os.environ:\n    return x + x + x\nreturn scaled(x, 3)"
    kernel = model(forward, before=before)
    report = warpvet.check(TRIPLE, kernel, device=where, gates="CMP-01,CMP-03")
    expected = {("line", line_with(kernel, "values + 1"))}
    expected |= {("line", line_with(kernel, "x + x + x"))}
    expected |= {("mask", line_with(kernel, "n > -1"))} if where == "sim" else set()
    assert {(gap["kind"], gap["line"]) for gap in report.line_coverage["gaps"]} == expected, str(report)
    assert report.verdict == "pass" and "no probe reached lines " in str(report)


def test_a_probe_is_aimed_at_a_kernels_own_branch(where):
    before = ROWS.replace("    tl.store", "    if n == 333:\n        values = values + 1\n    tl.store")
    report = warpvet.check(TRIPLE, model("scaled(x, 3)", before=before), device=where, gates="CMP-01,CMP-03")
    assert failing_kinds(report) == {"wrong-value"} and "333]" in report.findings[0].inputs, str(report)
