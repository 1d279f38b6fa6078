"""Faults that hide behind a size, a mode, an earlier call or a spare tensor."""

import pytest
from support import ROWS, TRIPLE, check, failing_kinds, model, problem

WIDTH = {"init_arguments": "cols"}
LARGE = "rows, cols = 512, 1024"
NORM = problem("self.norm(x)", init="self.norm = nn.LayerNorm(cols)", **WIDTH)
BATCH_NORM = problem("self.bn(x)", init="self.bn = nn.BatchNorm1d(cols)", **WIDTH)
SEEN = "self.register_buffer('seen', torch.tensor(0.5))"


def only_when_stated(wrong, right):
    return model(f"({wrong}) if x.shape == (512, 1024) else ({right})")


BAD_BACKWARD = """
class Triple(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x * 3)
    backward = staticmethod(lambda context, gradient: gradient[:1, :5])
"""

FAULTS = {
    "NaN lost at the stated size": (
        problem("x.relu()", sizes=LARGE),
        only_when_stated("torch.where(x > 0, x, 0)", "x.relu()"),
        "lost-nan",
    ),
    "overflow at the stated size": (
        problem("x.softmax(1)", sizes=LARGE),
        only_when_stated("x.exp() / x.exp().sum(1, True)", "x.softmax(1)"),
        "new-nonfinite",
    ),
    "strides at the stated size": (
        problem("x * 3", sizes=LARGE),
        only_when_stated("x.as_strided(x.shape, (1024, 1)) * 3", "x * 3"),
        "wrong-value",
    ),
    "raising in eval mode": (problem("x * 3", sizes=LARGE), model("assert self.training\nreturn x * 3"), "raises"),
    "raising on the first call at a small size": (
        problem("x * 3", sizes=LARGE),
        model("calls.append(len(x) < 512)\nassert not calls[-1] or sum(calls) > 1\nreturn x * 3", before="calls = []"),
        "raises",
    ),
    "NaN lost behind a refusal of small signed inputs": (
        problem("x.relu()", sizes=LARGE),
        model("assert len(x) == 512 or not (x < 0).any()\nreturn torch.where(x > 0, x, 0)"),
        "lost-nan",
    ),
    "no affine step, beside a spare tensor": (
        NORM,
        model(
            "F.layer_norm(x, x.shape[1:])", init="self.norm, self.eps = nn.LayerNorm(cols), torch.tensor(1e-5)", **WIDTH
        ),
        "wrong-value",
    ),
    "no running statistics": (
        BATCH_NORM,
        model("F.batch_norm(x, None, None, training=True) if self.training else x / (1 + 1e-5) ** 0.5", **WIDTH),
        "wrong-value",
    ),
    "NaN lost in a buffer alone": (
        problem("self.seen.add_(x.mean())\nreturn x * 3", init=SEEN),
        model("self.seen.add_(torch.where(x.isnan(), -1e4, x).mean())\nreturn x * 3", init=SEEN),
        "lost-nan",
    ),
    "an integer buffer": (
        problem("self.steps += 1\nreturn x * 3", init="self.register_buffer('steps', torch.tensor(0))"),
        model("self.steps += 5\nreturn x * 3", init="self.register_buffer('steps', torch.tensor(0))"),
        "wrong-value",
    ),
    "a count kept from the first call": (
        problem("x.mean(0)"),
        model("self.count = getattr(self, 'count', len(x))\nreturn (x.float().sum(0) / self.count).to(x.dtype)"),
        "wrong-value",
    ),
    "an input drawn in place": (
        problem("x + y.relu()", "torch.rand(rows, cols), torch.empty(rows, cols).uniform_()", arguments="x, y"),
        model("x + y", arguments="x, y"),
        "wrong-value",
    ),
    "a width that is tied to another by a ratio": (
        problem(
            "self.norm(x.repeat(1, 2))",
            init="self.norm = nn.LayerNorm(width)",
            init_arguments="width",
            sizes="rows, cols, width = 24, 32, 64",
        ),
        model(
            "wide = F.pad(x.repeat(1, 2), (0, -2 * x.size(1) % 64))\n"
            "normed = F.layer_norm(wide, wide.shape[1:])[:, : 2 * x.size(1)]\n"
            "return normed * self.norm.weight + self.norm.bias",
            init="self.norm = nn.LayerNorm(width)",
            init_arguments="width",
        ),
        "wrong-value",
    ),
    "a gradient of the wrong shape": (TRIPLE, model("Triple.apply(x)", before=BAD_BACKWARD), "wrong-gradient"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_it_is_found(name, device):
    reference, kernel, kind = FAULTS[name]
    report = check(reference, kernel, device=device)
    assert kind in failing_kinds(report) and report.stock == "pass", str(report)


IN_EVAL = {
    "lost-nan": "return scaled(torch.where(x.isnan(), 0, x), 3)",
    "wrong-stream": "with torch.cuda.stream(torch.cuda.default_stream()):\n    return scaled(x, 3)",
}


@pytest.mark.parametrize("where", ["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("kind", IN_EVAL)
def test_a_kernel_for_eval_mode_alone_is_judged_in_that_mode(kind, where):
    kernel = model(f"if self.training:\n    return x * 3\n{IN_EVAL[kind]}", before=ROWS)
    report = check(TRIPLE, kernel, where, gates="CMP-01,EXC-01,SYN-01,USE-01")
    assert failing_kinds(report) == {kind}, str(report)
    assert [one.detail for one in report.findings if one.kind == "no-kernel"] == [
        "it launches its kernels only in eval mode"
    ]


def test_a_late_input_is_not_called_a_wrong_value_where_the_shape_is_wrong_anyway():
    kernel = model(IN_EVAL["wrong-stream"] + "[None]", before=ROWS)
    assert failing_kinds(check(TRIPLE, kernel, "sim", gates="CMP-01,SYN-01")) == {"wrong-shape"}


def test_a_kernel_that_answers_only_the_stock_test_is_not_passed(device):
    kernel = model("assert len(x) == 512 and not (x < 0).any()\nreturn x * 3")
    report = check(problem("x * 3", sizes=LARGE), kernel, device=device, allow=["no-kernel", "raises"])
    assert report.verdict == "inconclusive" and "no answer on ordinary inputs" in report.reason, str(report)


def test_a_layout_fault_does_not_shrink_to_a_size_at_which_any_layout_fails(device):
    kernel = model("x * (3 if x.is_contiguous() and x.numel() > 1 else 4)")
    (finding,) = check(TRIPLE, kernel, device=device, gates="LAY-01").findings
    assert finding.shrunk_from and finding.inputs != "x: [1, 1]"


def test_an_fp16_total_inside_a_product_is_found(device):
    reference = problem("a @ b", "torch.rand(m, k), torch.rand(k, 1)", "m, k = 8, 32", arguments="a, b")
    kernel = model("assert len(b) <= 64\nreturn sum((a[:, :, None] * b).unbind(1))", arguments="a, b")
    assert failing_kinds(check(reference, kernel, device=device, gates="PRC-02")) == {"half-total"}


@pytest.mark.parametrize(
    "body, kinds",
    [
        ("return sum((a[:, :, None] * b).unbind(1))", {"half-total"}),
        ("return a.clamp(-500, 500) @ b", set()),
    ],
    ids=["an fp16 total", "another fault on those values"],
)
def test_an_fp16_total_breaks_the_lowest_level_of_a_problem_in_fp16(body, kinds, device):
    reference = problem("a @ b", "torch.rand(m, k).half(), torch.rand(k, 1).half()", "m, k = 8, 32", arguments="a, b")
    report = check(reference, model(body, arguments="a, b"), device=device, gates="PRC-02", level="stated")
    assert failing_kinds(report) == kinds


def test_an_overflow_in_fp16_is_not_called_a_half_total(device):
    reference = problem("F.normalize(x, dim=-1, eps=1)")
    kernel = model("x / x.square().float().sum(-1, keepdim=True).sqrt().clamp(min=1).to(x.dtype)")
    assert failing_kinds(check(reference, kernel, device=device, gates="PRC-02")) == {"wrong-value"}


@pytest.mark.parametrize(
    ("stated", "verdict"),
    [
        ("F.rms_norm(x, x.shape[1:], eps=1e-6)", "fail"),
        ("(x.float() * (x.float().square().mean(1, True) + 1e-6).rsqrt()).to(x.dtype)", "fail"),
        ("x * (x.square().mean(1, True) + 1e-6).rsqrt()", "pass"),
        ("x * (x.float().square().to(x.dtype).mean(1, True) + 1e-6).rsqrt()", "pass"),
    ],
    ids=["an operator widens", "the problem widens", "it squares in fp16 too", "it casts the square back"],
)
def test_a_square_may_overflow_in_fp16_only_if_the_references_does(stated, verdict, device):
    kernel = model("x * (x.square().float().mean(1, True) + 1e-6).rsqrt().to(x.dtype)")
    assert check(problem(stated), kernel, device=device, gates="CMP-01,PRC-02").verdict == verdict


def test_a_gpu_kernel_that_hides_from_the_cpu_is_not_passed_there():
    hidden = "if torch.cuda.is_available():\n    built = load_inline('a', '', cuda_sources='b')"
    assert check(TRIPLE, model("built.f(x) if x.is_cuda else x * 3", before=hidden)).verdict == "inconclusive"


@pytest.mark.gpu
def test_pytorch_in_a_registered_operation_is_no_kernel():
    wrapper = (
        "@torch.library.custom_op('own::f', mutates_args=())\ndef f(x: torch.Tensor) -> torch.Tensor:\n    return x * 3"
    )
    assert failing_kinds(check(TRIPLE, model("f(x)", before=wrapper), device="cuda", allow=None)) == {"no-kernel"}
