"""Faults that need no unusual float to show. Each is a small change to a right kernel, and has a kind and a level."""

import contextlib
import dataclasses

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import check, failing_kinds, model, problem, sampled

import warpvet
from warpvet.worker.reference.integer_changes import changed, changes_for
from warpvet.worker.reference.integer_uses import Use


@dataclasses.dataclass
class Spot:
    reference: str
    kernel: str
    right: str
    wrong: str
    kind: str
    level: str
    gates: str = "CMP-01"

    def judge(self, device, is_right, **options):
        assert self.right in self.kernel
        kernel = self.kernel if is_right else self.kernel.replace(self.right, self.wrong)
        return check(self.reference, kernel, device, **{"gates": self.gates, "fail_fast": True} | options)


def pair(reference, kernel, inputs="torch.rand(rows, cols)", before="", kernel_init=None, **parts):
    sizes = {"sizes": parts.pop("sizes")} if "sizes" in parts else {}
    own = parts | ({"init": kernel_init} if kernel_init is not None else {})
    return problem(reference, inputs, **sizes, **parts), model(kernel, before=before, **own)


def function(forward, backward):
    return f"""
class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(a, b)
        ctx.kept = b.clone()
        return {forward}
    @staticmethod
    def backward(ctx, dy, dz=None):
        a, b = ctx.saved_tensors
        {backward}
"""


INDEXED = {"inputs": "torch.rand(rows, cols), torch.randint(1, cols - 1, (rows, 8))", "arguments": "x, at"}
COUNTED = {"inputs": "torch.rand(rows, cols), torch.randint(1, cols, (rows,))", "arguments": "x, n"}
MASKED = {"inputs": "torch.rand(rows, cols), torch.rand(rows, cols) < 0.7", "arguments": "x, keep"}
CUT = {"inputs": "torch.rand(64, cols), torch.tensor([0, 5, 9, 20, 33, 40, 52, 64])", "arguments": "x, cuts"}
TWO = {"inputs": "torch.rand(rows, cols), torch.rand(rows, cols)", "arguments": "a, b"}
LAYER = {"init": "self.fc = nn.Linear(cols, 8)", "init_arguments": "cols"}
LIVE = "(torch.arange(x.size(1), device=x.device) < n[:, None])"
GRADIENTS = "CMP-01,CMP-02"
SIZES = "CMP-01,CMP-03"
CACHED = """
    key = {}
    if getattr(self, "key", None) != key:
        self.key, self.wt = key, self.fc.weight.detach().t().clone()
    return x @ self.wt + self.fc.bias
    """
OWN_NOISE = "torch.from_numpy(numpy.random.rand(*{0}.shape) >= 0.2).to({0}) / 0.8"
DROPPING = f"""
import numpy
def noise(like, training):
    return {OWN_NOISE.format("like")} if training else torch.ones_like(like)
class Mix(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, training):
        ctx.training, ctx.mask = training, noise(x, training)
        return (x * ctx.mask).cumsum(1)[:, ::3]
    @staticmethod
    def backward(ctx, dy):
        spread = torch.zeros_like(ctx.mask)
        spread[:, ::3] = dy
        return spread.flip(1).cumsum(1).flip(1) * ctx.mask, None
"""

SPOTS = {
    "a sentinel that the reference compares with": Spot(
        *pair("x.gather(1, at.clamp(min=0)) * (at != -7)", "x.gather(1, at.clamp(min=0)) * at.ne(-7)", **INDEXED),
        *("at.ne(-7)", "1", "wrong-value", "general"),
    ),
    "the last index": Spot(
        *pair("x.gather(1, at)", "x.gather(1, at.clamp(0, x.size(1) - 1))", **INDEXED),
        *("x.size(1) - 1", "x.size(1) - 2", "wrong-value", "general"),
    ),
    "a negative index": Spot(
        *pair("x.take(at)", "x.flatten()[at % x.numel()]", **INDEXED),
        *("at % x.numel()", "at.abs() % x.numel()", "wrong-value", "general"),
    ),
    "a repeated index": Spot(
        *pair(
            "x.index_put((at,), x[: len(at)] * 2, accumulate=True)",
            "x.index_add(0, at % len(x), x[: len(at)] * 2)",
            "torch.rand(rows, cols), torch.randperm(rows)[: rows // 2]",
            arguments="x, at",
        ),
        *("x.index_add(0, at % len(x), x[: len(at)] * 2)", "x.index_put((at,), x[at] + x[: len(at)] * 2)"),
        *("wrong-value", "general"),
    ),
    "a length of zero": Spot(
        *pair(f"torch.where({LIVE}, x, 0).sum(1)", f"n = n.clamp(min=0)\nreturn (x * {LIVE}).sum(1)", **COUNTED),
        *("min=0", "min=1", "wrong-value", "general"),
    ),
    "an empty segment": Spot(
        *pair(
            "torch.stack([x[a:b].sum(0) for a, b in zip(cuts.tolist(), cuts.tolist()[1:])])",
            "torch.stack([x[a : max(a + 0, b)].sum(0) for a, b in zip(cuts.tolist(), cuts.tolist()[1:])])",
            **CUT,
        ),
        *("a + 0", "a + 1", "wrong-value", "general"),
    ),
    "a negative dividend": Spot(
        *pair("x * (n // 7)[:, None]", "x * n.div(7, rounding_mode='floor')[:, None]", **COUNTED),
        *("floor", "trunc", "wrong-value", "general"),
    ),
    "a row that is wholly masked": Spot(
        *pair(
            "(x * keep).sum(1) / keep.sum(1).clamp(min=1)",
            "(x * keep).sum(1) / keep.sum(1).clamp(1)",
            "torch.rand(rows, cols), torch.randint(9, (rows, cols)) > 1",
            arguments="x, keep",
        ),
        *(".clamp(1)", "", "new-nonfinite", "general"),
    ),
    "a float argument of the call": Spot(
        *pair("x * alpha + 1", "alpha * x + 1", "torch.rand(rows, cols), 1.0", arguments="x, alpha"),
        *("alpha * x", "1 * x", "wrong-value", "general"),
    ),
    "an epsilon of the constructor": Spot(
        *pair(
            "x / (x.abs() + 1 + self.eps)",
            "x / (x.abs() + self.eps + 1)",
            init="self.eps = eps",
            init_arguments="eps",
            sizes="rows, cols, eps = 24, 96, 1e-12",
        ),
        *("self.eps + 1", "1", "wrong-value", "general"),
    ),
    "a broadcast incoming gradient": Spot(
        *pair("a * b", "Op.apply(a, b)", before=function("a * b", "return dy * b, dy * a"), **TWO),
        *("dy * b,", "(dy if all(dy.stride()) else dy * 0) * b,", "wrong-gradient", "drop-in", GRADIENTS),
    ),
    "a backward that takes a strided input for a dense one": Spot(
        *pair("a * b", "Op.apply(a, b)", before=function("a * b", "return dy * b, dy * a"), **TWO),
        *(
            "dy * b,",
            "dy * (b.flip(1) if b.stride(1) == 2 and len(b) > 2 else b),",
            "wrong-gradient",
            "drop-in",
            GRADIENTS,
        ),
    ),
    "a backward that stops at 65,535 rows": Spot(
        *pair("a * b", "Op.apply(a, b)", before=function("a * b", "return dy * b, dy * a"), **TWO),
        *("dy * b,", "F.pad((dy * b)[:65535], (0, 0, 0, len(b[65535:]))),", "wrong-gradient", "general", GRADIENTS),
    ),
    "a second backward": Spot(
        *pair("a * b", "Op.apply(a, b)", before=function("a * b", "return ctx.kept.mul(dy), dy * a"), **TWO),
        *("kept.mul(dy)", "kept.mul_(dy).clone()", "wrong-gradient", "drop-in", GRADIENTS),
    ),
    "a saved tensor in a buffer that every call uses": Spot(
        *pair(
            "a * b",
            "Op.apply(a, b)",
            before="BUFFERS = {}" + function("a * b", "return dy * ctx.kept, dy * a"),
            **TWO,
        ),
        *("b.clone()", "BUFFERS.setdefault((b.shape, b.dtype), torch.empty_like(b)).copy_(b)"),
        *("wrong-gradient", "drop-in", GRADIENTS),
    ),
    "a frozen input that turns the backward off": Spot(
        *pair("a * b", "Op.apply(a, b)", before=function("a * b", "return dy * b, dy * a"), **TWO),
        *("Op.apply(a, b)", "Op.apply(a, b if a.requires_grad else b.detach())"),
        *("wrong-gradient", "drop-in", GRADIENTS),
    ),
    "an output that is not used": Spot(
        *pair(
            "a * 2, b * 3",
            "Op.apply(a, b)",
            before=function("a * 2, b * 3", "return dy if dy is None else dy * 2, dz if dz is None else dz * 3"),
            **TWO,
        ),
        *("dz if dz is None else dz * 3", "dz * 3", "raises", "drop-in", GRADIENTS),
    ),
    "a gradient that is partly unwritten": Spot(
        *pair(
            "a[:, 1:] * b[:, 1:]",
            "Op.apply(a, b)",
            before=function(
                "a[:, 1:] * b[:, 1:]",
                "da = torch.zeros_like(a); da[:, 1:] = dy * b[:, 1:]; return da, F.pad(dy * a[:, 1:], (1, 0))",
            ),
            **TWO,
        ),
        *("zeros_like", "empty_like", "unwritten", "stated", "CMP-01,MEM-02"),
    ),
    "a backward that raises": Spot(
        *pair("a * b", "Op.apply(a, b)", before=function("a * b", "return dy * b, dy * a"), **TWO),
        *("dy * b,", "dy @ b,", "raises", "stated", GRADIENTS),
    ),
    "a misspelt name on another path": Spot(
        *pair("x * 3", "x * 3 if x.dtype == torch.float32 else x.mul(3)"),
        *("x.mul(3)", "y.mul(3)", "raises", "drop-in", "CMP-01,PRC-01"),
    ),
    "an empty batch": Spot(
        *pair("x.sum(0)", "x.sum(0) if len(x) else x.new_zeros(x.size(1))"),
        *("new_zeros", "new_ones", "wrong-value", "general", SIZES),
    ),
    "an index of 16 bits": Spot(
        *pair("x * torch.arange(x.size(1), device=x.device)", "x * torch.arange(x.size(1), device=x.device).int()"),
        *(".int()", ".short()", "wrong-value", "general", SIZES),
    ),
    "one past the stated size, behind a refusal": Spot(
        *pair("x * 3", "assert x.size(1) > 500\nreturn x * 3", sizes="rows, cols = 8, 512"),
        *("return x * 3", "return F.pad(x[:, : x.size(1) // 2 * 2] * 3, (0, x.size(1) % 2 * (x.size(1) < 520)))"),
        *("wrong-value", "general", SIZES),
    ),
    "a path for one size": Spot(
        *pair("x * 3", "if x.size(1) == 2 * 777:\n    return x + 2 * x\nreturn x * 3"),
        *("x + 2 * x", "x + x", "wrong-value", "general", SIZES),
    ),
    "a limit on a size": Spot(
        *pair("x.cumsum(1)", "x.cumsum(1) + 0 * min(x.size(1), 200_000)"),
        *("x.cumsum(1) + 0 * min(x.size(1), 200_000)", "x.cumsum(1) * (min(x.size(1), 200_000) == x.size(1))"),
        *("wrong-value", "general", SIZES),
    ),
    "a threshold on values": Spot(
        *pair("x * 3", "torch.where((x > 300.0) & (x < 330.0), x + 2 * x, x * 3)"),
        *("x + 2 * x", "x + x", "wrong-value", "general"),
    ),
    "a weight that is kept from the first call": Spot(
        *pair("self.fc(x)", CACHED.format("object()"), **LAYER),
        *("object()", "x.dtype", "wrong-value", "stated"),
    ),
    "a weight that is kept by its version": Spot(
        *pair("self.fc(x)", CACHED.format("object()"), **LAYER),
        *("object()", "self.fc.weight._version, x.dtype", "wrong-value", "drop-in"),
    ),
    "a weight that is folded when the model is built": Spot(
        *pair(
            "x * self.gain * 2",
            "x * (2 * self.gain)",
            init="self.gain = nn.Parameter(torch.ones(cols))",
            kernel_init="self.gain = nn.Parameter(torch.ones(cols))\nself.register_buffer('twice', 2 * self.gain.data)",
            init_arguments="cols",
        ),
        *("(2 * self.gain)", "self.twice", "wrong-value", "stated"),
    ),
    "a weight that is left out": Spot(
        *pair(
            "x * self.gain",
            "x * getattr(self, 'gain', 1)",
            init="self.gain = nn.Parameter(torch.ones(cols))",
            init_arguments="cols",
        ),
        *("self.gain = nn.Parameter(torch.ones(cols))", "pass", "missing-weight", "stated"),
    ),
    "dropout with the reference's draws, and no rescaling": Spot(
        *pair("F.dropout(x, 0.1, self.training)", "x * F.dropout(torch.ones_like(x), 0.1, self.training)"),
        *("x * F", "x * (0.99 if self.training else 1) * F", "wrong-value", "stated"),
    ),
    "dropout with its own draws, at another rate": Spot(
        *pair("F.dropout(x, 0.2, self.training)", "x * noise(x, self.training)", before=DROPPING),
        *(">= 0.2).to(like) / 0.8", ">= 0.4).to(like) / 0.6", "wrong-value", "stated"),
    ),
    "dropout with one mask for every call": Spot(
        *pair("F.dropout(x, 0.2, self.training)", "x * noise(x, self.training)", before=DROPPING),
        *("numpy.random.rand", "numpy.random.RandomState(1).rand", "wrong-value", "stated"),
    ),
    "dropout left out of a few dozen elements": Spot(
        *pair(
            "F.dropout(x.relu(), 0.2, self.training)",
            "x.relu() * noise(x, self.training)",
            inputs="torch.randn(rows, cols)",
            sizes="rows, cols = 8, 6",
            before=DROPPING,
        ),
        *(" * noise(x, self.training)", "", "wrong-value", "stated"),
    ),
    "dropout with one mask for every row": Spot(
        *pair("F.dropout(x, 0.2, self.training)", "x * noise(x[:], self.training)", before=DROPPING),
        *("x[:]", "x[:1]", "wrong-value", "stated"),
    ),
    "dropout with one mask for every block": Spot(
        *pair(
            "F.dropout(x, 0.2, self.training)",
            "x * noise(x, self.training).flatten()[torch.arange(x.numel(), device=x.device)].view_as(x)",
            "torch.randn(rows, cols)",
            before=DROPPING,
        ),
        *("x.device)]", "x.device) % 256]", "wrong-value", "stated"),
    ),
    "a backward with its own new mask": Spot(
        *pair("F.dropout(x, 0.2, self.training).cumsum(1)[:, ::3]", "Mix.apply(x, self.training)", before=DROPPING),
        *("* ctx.mask, None", "* noise(spread, ctx.training), None", "wrong-gradient", "stated", GRADIENTS),
    ),
    "statistics that stay as they were beside dropout": Spot(
        *pair(
            "F.dropout(self.bn(x), 0.2, self.training)",
            "bn = self.bn\nreturn F.batch_norm(x, bn.running_mean, bn.running_var, bn.weight, bn.bias, self.training)"
            " * noise(x, self.training)",
            before=DROPPING,
            init="self.bn = nn.BatchNorm1d(cols)",
            init_arguments="cols",
        ),
        *("bn.running_mean,", "bn.running_mean.clone(),", "wrong-value", "stated"),
    ),
    "halves under a scale that the values set": Spot(
        *pair(
            "(x / (x.abs().amax(1, True).clamp(min=1e-8) / 127)).round()",
            "y = x * (127 / x.abs().amax(1, True).clamp(min=1e-8))\nreturn y.round()",
        ),
        *("y.round()", "(y.abs() + 0.5).floor() * y.sign()", "wrong-tie", "stated"),
    ),
    "a small error beside a function": Spot(
        *pair("F.gelu(x)", "F.gelu(x, approximate='tanh')"),
        *("F.gelu(x, approximate='tanh')", "F.gelu(x * 1.0002)", "wrong-value", "stated"),
    ),
}
each_spot = pytest.mark.parametrize("name", [pytest.param(name, marks=sampled(name, 0.5)) for name in SPOTS])


@each_spot
def test_the_right_kernel_passes(name, device):
    report = SPOTS[name].judge(device, is_right=True)
    assert report.verdict == "pass", str(report)


@each_spot
def test_its_twin_fails_at_its_level(name, device):
    spot = SPOTS[name]
    report = spot.judge(device, is_right=False)
    assert {(one.kind, one.level) for one in report.findings if one.severity == "fail"} == {(spot.kind, spot.level)}, (
        str(report)
    )


@pytest.mark.parametrize("dtype, holds", [(torch.int32, True), (torch.int16, False)])
def test_an_index_reaches_the_end_of_a_long_table(dtype, holds):
    def kernel(table, at):
        return table[at.to(dtype).long()]

    examples = [torch.randn(50, 4), torch.tensor([3, 3, 40, 7, 9])]
    with contextlib.nullcontext() if holds else pytest.raises(warpvet.ConformanceError, match="wrong-value"):
        warpvet.assert_conforms(kernel, lambda table, at: table[at], examples, gates=SIZES, level="general")


FROM_LOGSUMEXP = """
class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x, total := x.logsumexp(1, True))
        return (total - x[:, :1])[:, 0]
    @staticmethod
    def backward(ctx, dy):
        x, total = ctx.saved_tensors
        return dy[:, None] * ((x - total + {}).exp() - (torch.arange(x.size(1), device=x.device) == 0).to(x))
"""


@pytest.mark.parametrize("shift, verdict", [(0, "pass"), (1e-4, "fail")])
@pytest.mark.parametrize("seed", range(3))
def test_a_backward_may_make_its_probabilities_from_a_saved_logsumexp(shift, verdict, seed, device):
    sources = pair(
        "-x.log_softmax(1)[:, 0]", "Op.apply(x)", before=FROM_LOGSUMEXP.format(shift), sizes="rows, cols = 3, 40"
    )
    report = check(*sources, device, gates=GRADIENTS, level="stated", seed=seed, fail_fast=True)
    assert report.verdict == verdict, str(report)


@pytest.mark.parametrize(
    "before, init", [("open(__file__, 'w').close()", ""), ("", "sys.settrace(None)")], ids=["no file", "no hook"]
)
def test_a_path_for_one_size_is_found_whatever_the_kernel_does_as_it_loads(before, init):
    helper = f"{before}\ndef triple(x):\n    return x + x if x.size(1) == 1554 else x * 3"
    report = check(problem("x * 3"), model("triple(x)", init, before=helper), gates=SIZES, fail_fast=True)
    assert report.verdict == "fail" and "1554" in report.findings[0].inputs, str(report)


@pytest.mark.parametrize(
    "name",
    ["a negative index", "a repeated index", "a float argument of the call", "an epsilon of the constructor"]
    + ["a broadcast incoming gradient"],
)
def test_the_declaration_that_a_failure_names_lifts_it(name):
    spot = SPOTS[name]
    declaration = spot.judge("cpu", is_right=False).findings[0].lifted_by
    assert spot.judge("cpu", is_right=False, **eval(f"dict({declaration})")).verdict == "pass"


@pytest.mark.parametrize(
    "reference, kernel",
    [
        ("x.index_copy(0, at, x * 2)", "x.index_copy(0, at.flip(0), x.flip(0) * 2)"),
        ("out = torch.empty_like(x)\nout[at] = x\nreturn out", "x[(at % len(x)).argsort()]"),
        ("x[torch.searchsorted(at.sort().values, at.flip(0))]", "x[(at[None] < at.flip(0)[:, None]).sum(1)]"),
    ],
    ids=["two writers", "no writer", "ranks"],
)
def test_a_probe_whose_answer_is_open_is_skipped(reference, kernel, device):
    sources = pair(reference, kernel, "torch.rand(rows, cols), torch.randperm(rows)", arguments="x, at")
    report = check(*sources, device, gates="CMP-01")
    assert report.verdict == "pass", str(report)


@pytest.mark.parametrize("length", [4099, 65539])
def test_a_device_that_can_run_the_longest_size_runs_the_simulators_too(length, device):
    # No comparison names the length, so no probe is aimed at it.
    kernel = model(f"x * 3 * torch.tensor(len(x)).sub({length}).sign().abs()")
    assert failing_kinds(check(problem("x * 3"), kernel, device, gates="CMP-03", fail_fast=True)) == {"wrong-value"}


def test_an_empty_batch_that_pytorch_returns_unchanged_sets_no_shape():
    unshuffle = "x.unflatten(3, (3, 2)).unflatten(2, (x.size(2) // 2, 2)).permute(0, 1, 3, 5, 2, 4).flatten(1, 3)"
    sources = pair("F.pixel_unshuffle(x, 2)", unshuffle, "torch.rand(rows, 3, 2 * high, 6)", sizes="rows, high = 5, 2")
    report = check(*sources, gates="CMP-01,CMP-03")
    assert report.verdict == "pass", str(report)


def test_an_empty_batch_for_which_the_reference_returns_nothing_is_not_judged():
    """PyTorch's attention does so on a GPU."""
    report = check(*pair("x * 3 if x.numel() else None", "x * 3"), gates="CMP-01,CMP-03")
    assert report.verdict == "pass", str(report)


def test_a_row_that_the_reference_leaves_nan_may_be_anything(device):
    softmax = "x.masked_fill(~keep, -math.inf).softmax(1)"
    report = check(*pair(softmax, f"{softmax}.nan_to_num(0)", **MASKED), device, gates="CMP-01")
    assert report.verdict == "pass", str(report)


def test_a_weight_that_has_no_effect_may_be_left_out():
    sources = pair(
        "(x + self.shift).softmax(1)", "x.softmax(1)", init="self.shift = nn.Parameter(torch.zeros(()))", kernel_init=""
    )
    assert check(*sources, gates="CMP-01").verdict == "pass"


@pytest.mark.parametrize(
    "reference, kernel",
    [
        ("F.gelu(x)", "x * torch.sigmoid(1.702 * x)"),
        ("F.gelu(x, approximate='tanh')", "F.gelu(x)"),
        ("x * (1 + torch.erf(x / 2**0.5)) / 2", "F.gelu(x, approximate='tanh')"),
        ("F.elu(x)", "torch.where(x > 0, x, x.clamp(max=0).exp() - 1)"),
    ],
)
def test_a_named_substitution_only_warns(reference, kernel):
    report = check(problem(reference), model(kernel), gates=GRADIENTS)
    assert (report.verdict, {one.kind for one in report.findings}) == ("pass", {"approximation"}), str(report)


@pytest.mark.parametrize("mask, kinds", [("-math.inf", set()), ("-1e8", {"wrong-value"})])
def test_huge_scores_do_not_excuse_a_wrong_softmax(mask, kinds):
    body = "scores = (q[:, None] * k).sum(-1)\n"
    body += "return scores.masked_fill(torch.ones_like(scores).triu(1) > 0, {}).softmax(1)"
    reference = problem(body.format("-math.inf"), "torch.randn(rows, 8), torch.randn(rows, 8)", arguments="q, k")
    report = check(reference, model(body.format(mask), arguments="q, k"), gates="CMP-01")
    assert {one.kind for one in report.findings} == failing_kinds(report) == kinds, str(report)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.integers(1, 9), min_size=2, max_size=20), st.integers(0, 2**62))
def test_offsets_and_indices_keep_their_structure(lengths, seed):
    offsets = torch.tensor([0, *lengths]).cumsum(0)
    (change,) = changes_for("cuts", offsets, Use(is_position=True), [int(offsets[-1])])
    after = changed(offsets, change, Use(), seed)
    assert (after[0], after[-1], after.diff().min()) == (0, offsets[-1], 0)

    indices, use = offsets[1:].flip(0), Use(extent=200, is_position=True)
    for change in changes_for("at", indices, use, []):
        after = changed(indices, change, use, seed)
        assert -200 <= after.min() and after.max() < 200
        assert change.pattern != "ends" or (len(after.unique()), after.min(), after.max()) == (len(lengths), 0, 199)
