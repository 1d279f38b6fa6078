"""Right kernels that look wrong, each beside a twin that is wrong."""

import pytest
import torch
import triton
import triton.language as tl
from hypothesis import given, settings
from hypothesis import strategies as st
from support import check, failing_kinds, model, problem

import warpvet
from warpvet.worker.reference.examples import _resized

LAYERS = "self.a = nn.Linear(96, 96)\nself.b = nn.Linear(96, 96)"
NETWORK = problem("self.b(self.a(x).relu())", "torch.rand(rows, 96)", "rows = 24", init=LAYERS)
OTHER_WEIGHTS = {
    "another order": ("self.b(self.a(x).relu())", "\n".join(reversed(LAYERS.split("\n")))),
    "other names": (
        "F.linear(F.linear(x, self.w1, self.b1).relu(), self.w2, self.b2)",
        "self.w1, self.b1, self.w2, self.b2 = (nn.Parameter(torch.randn(shape)) for shape in [(96, 96), 96] * 2)",
    ),
}


@pytest.mark.parametrize("name", OTHER_WEIGHTS)
def test_a_kernel_that_starts_from_other_weights_is_given_the_references(name, device):
    forward, init = OTHER_WEIGHTS[name]
    report = check(NETWORK, model(forward, init), device, gates="CMP-01,CMP-02,PRC-01", time=5)
    assert (report.verdict, report.stock, report.gates["CMP-02"]["status"]) == ("pass", "fail", "pass"), str(report)
    assert report.timing is not None
    assert check(NETWORK, model(forward.replace("relu", "abs"), init), device, fail_fast=True).verdict == "fail"


def test_a_kernel_that_has_folded_a_factor_into_a_weight_keeps_it_and_is_told_so():
    init = f"{LAYERS}\nself.a.weight.data *= 2\nself.a.bias.data *= 2"
    assert failing_kinds(check(NETWORK, model("self.b(self.a(x).relu() / 2)", init), gates="CMP-01")) == {
        "missing-weight"
    }


LAST_FIRST = "(x.size(1) - 1 - x.flip(1).sort(stable=True, dim=1, descending=True).indices)"


@pytest.mark.parametrize(
    "reference, kernel, verdict",
    [
        ("x.topk(4).indices", f"{LAST_FIRST}[:, :4]", "pass"),
        ("x.argsort(1, descending=True)", LAST_FIRST, "pass"),
        ("x.topk(4, sorted=False).values", "x.topk(4).values.flip(1)", "pass"),
        ("x.scatter(1, x.topk(4).indices, 0.5)", f"x.scatter(1, {LAST_FIRST}[:, :4], 0.5)", "pass"),
        ("x.topk(4).indices", "(x[:, None] == x.topk(4).values[..., None]).int().argmax(2)", "fail"),
        ("x.argsort(stable=True, dim=1, descending=True)", LAST_FIRST, "fail"),
        ("x.argmax(1)", f"{LAST_FIRST}[:, 0]", "fail"),
    ],
    ids=["topk", "sort", "unsorted", "only used", "one index twice", "stable", "argmax"],
)
def test_ties_may_go_any_way_that_pytorch_allows(reference, kernel, verdict, device):
    report = check(problem(reference), model(kernel), device, gates="CMP-01", fail_fast=True)
    assert report.verdict == verdict, str(report)


def test_a_buffer_may_change_where_the_reference_writes_the_same_bytes():
    init = "self.register_buffer('peak', torch.ones(()))"
    reference = problem("self.peak.copy_(self.peak.maximum(x.amax()))\nreturn x * 3", init=init)
    kernel = "self.peak.copy_(self.peak.maximum(x.amax()) * {})\nreturn x * 3"
    assert check(reference, model(kernel.format(1 + 2**-23), init), gates="CMP-01,MEM-03").verdict == "pass"
    assert failing_kinds(check(reference, model(kernel.format(2), init), gates="CMP-01,MEM-03")) == {"wrong-value"}


@triton.jit
def square_kernel(x, out, count):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    values = tl.load(x + at, at < count)
    tl.store(out + at, values * values, at < count)


def square(x, out=None):
    out = torch.empty_like(x) if out is None else out
    square_kernel[(triton.cdiv(x.numel(), 256),)](x, out, x.numel())
    return out


def fill(x, out):
    square(x, out)


def fill_reference(x, out):
    out.copy_(x * x)


def energy(x):
    return (x * x).sum().item()


@pytest.fixture(params=["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def own_work(request):
    def conforms(candidate, reference, *examples):
        warpvet.assert_conforms(candidate, reference, examples, device=request.param, gates="CMP-01,USE-01")

    return conforms


@triton.jit
def scrub_kernel(x, out, count):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    values = tl.load(x + at, at < count)
    tl.store(out + at, tl.where(values != values, 0, values), at < count)


def scrub(x):
    out = torch.empty_like(x)
    scrub_kernel[(triton.cdiv(x.numel(), 256),)](x, out, x.numel())
    return out


def test_an_operator_may_have_work_only_where_a_value_is_nan(own_work):
    def reference(x):
        return x.where(x == x, 0)

    def status_of(candidate):
        # On finite values it returns its input, so CMP-01 has nothing to go by.
        with pytest.raises(warpvet.ConformanceError) as caught:
            own_work(candidate, reference, torch.randn(300))
        return caught.value.report.gates["USE-01"]["status"]

    assert (status_of(scrub), status_of(lambda x: scrub(reference(x)))) == ("pass", "fail")


def test_work_in_place_is_own_work(own_work):
    own_work(fill, fill_reference, torch.randn(300), torch.zeros(300))


@pytest.mark.parametrize("read", [lambda y: y.sum().item(), lambda y: y.sum().tolist(), lambda y: float(y.cpu().sum())])
def test_work_that_leaves_as_a_number_is_own_work(own_work, read):
    own_work(lambda x: read(square(x)), energy, torch.randn(300))


def test_a_number_that_is_read_and_dropped_is_no_work(own_work):
    with pytest.raises(AssertionError, match="no-kernel"):
        own_work(lambda x: (square(x).sum().item(), energy(x))[1], energy, torch.randn(300))


def test_a_kernel_may_have_work_only_in_train_mode(own_work):
    class Noisy(torch.nn.Module):
        def __init__(self, squared):
            super().__init__()
            self.squared = squared

        def forward(self, x):
            return x * 2 + (self.squared(torch.rand_like(x)) if self.training else 0)

    own_work(Noisy(square), Noisy(torch.square), torch.randn(300))


@triton.jit
def dropout_kernel(x, out, count, seed, rate):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    values = tl.load(x + at, at < count)
    tl.store(out + at, values * ((tl.rand(seed, at) >= rate) / (1 - rate)), at < count)


class Dropout(torch.nn.Module):
    def forward(self, x):
        out, seed = torch.empty_like(x), int(torch.randint(2**31 - 1, (), device="cpu"))
        dropout_kernel[(triton.cdiv(x.numel(), 256),)](x, out, x.numel(), seed, 0.25 * self.training)
        return out


class Copied(torch.nn.Module):
    def forward(self, x):
        dropped = torch.nn.functional.dropout(x, 0.25, self.training)
        out = torch.empty_like(x)
        dropout_kernel[(triton.cdiv(x.numel(), 256),)](dropped, out, x.numel(), 0, 0.0)
        return out


def test_a_dropout_may_launch_a_copy_in_eval_mode(own_work):
    own_work(Dropout(), torch.nn.Dropout(0.25), torch.randn(3000))
    with pytest.raises(AssertionError, match="no-kernel"):
        own_work(Copied(), torch.nn.Dropout(0.25), torch.randn(3000))


def test_only_the_examples_that_ask_for_a_gradient_get_one():
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(context, x, weight):
            context.save_for_backward(weight)
            return x * weight

        @staticmethod
        def backward(context, gradient):
            return gradient * context.saved_tensors[0], None

    def conforms(x):
        warpvet.assert_conforms(
            lambda *given: Scale.apply(*given), torch.mul, [x, torch.randn(50)], gates="CMP-01,CMP-02"
        )

    conforms(torch.randn(50, requires_grad=True))
    with pytest.raises(AssertionError, match="backward returns None"):
        conforms(torch.randn(50))


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.integers(2, 60), st.integers(60, 9000))
def test_indices_keep_their_structure_at_any_size(count, bound):
    extents, shuffled = {20: count, 96: bound}, torch.randperm(96, generator=torch.Generator().manual_seed(1))[:20]
    distinct, ascending = _resized(shuffled, extents), _resized((shuffled // 16 * 16 + 3).sort().values, extents)
    offsets = _resized(torch.cat([torch.arange(19) * 5, torch.tensor([96])]), extents)
    assert len(distinct.unique()) == count and distinct.max() < bound
    assert (ascending.diff() >= 0).all() and ascending.max() < bound
    assert (offsets[0], offsets[-1], len(offsets)) == (0, bound, count) and (offsets.diff() > 0).all()


def test_no_more_distinct_indices_are_made_than_there_are_places():
    with pytest.raises(ValueError, match="do not fit"):
        _resized(torch.arange(20) * 4 + 1, {20: 50, 96: 40})


def test_a_kernel_may_be_finite_where_the_reference_overflows_even_in_fp64(device):
    two = {"arguments": "x, y"}
    reference = problem("F.soft_margin_loss(x, y)", "torch.rand(rows, cols), torch.rand(rows, cols)", **two)
    report = check(reference, model("F.softplus(-x * y).mean()", **two), device, gates="CMP-01")
    assert report.verdict == "pass", str(report)
    floored = check(problem("x.abs().log()"), model("x.abs().log().clamp(min=-1e30)"), device, gates="CMP-01")
    assert failing_kinds(floored) == {"wrong-inf"}


def test_an_index_among_flushed_subnormals_only_warns(device):
    report = check(
        problem("(x * 3).argmax(1)"), model("(x * 3 * ~(x.abs() < 1e-37)).argmax(1)"), device, gates="CMP-01,EXC-02"
    )
    assert (report.verdict, {one.kind for one in report.findings}) == ("pass", {"flush-to-zero"}), str(report)


@pytest.mark.parametrize("first, verdict", [(0, "pass"), (1, "fail")])
def test_an_index_may_follow_another_rounding_to_a_half_type(first, verdict, device):
    reference = problem("(x * 5 * 7).sin().argmax(1)", "torch.randn(rows, cols).half()", "rows, cols = 256, 8")
    kernel = model(f"(x * 7 * 5).sin()[:, {first}:].argmax(1) + {first}")
    report = check(reference, kernel, device, gates="CMP-01", level="stated")
    assert report.verdict == verdict, str(report)


SERIAL_SUM = """
class AddBias(torch.autograd.Function):
    forward = staticmethod(lambda context, x, bias: x + bias)

    @staticmethod
    def backward(context, dy):
        terms = dy.reshape(-1, dy.size(-1))[{}:].float().cpu().numpy()
        return dy, torch.from_numpy(terms.cumsum(0, dtype="float32")[-1:].sum(0)).to(dy)
"""


@pytest.mark.parametrize("first, verdict", [("0", "pass"), ("dy.numel() > 9999", "fail")])
@pytest.mark.parametrize(
    "layer, reference, without_bias",
    [
        ("nn.LayerNorm(8)", "self.layer(x)", "F.layer_norm(x, [8], self.layer.weight)"),
        ("nn.Conv1d(8, 8, 1)", "self.layer(x.t()[None])[0].t()", "x @ self.layer.weight[..., 0].t()"),
    ],
    ids=["a norm", "a convolution"],
)
def test_a_backward_may_sum_over_a_long_batch_one_term_at_a_time(layer, reference, without_bias, first, verdict):
    init = f"self.layer = {layer}"
    kernel = model(f"AddBias.apply({without_bias}, self.layer.bias)", init, before=SERIAL_SUM.format(first))
    sources = problem(reference, "torch.rand(rows, 8)", "rows = 24", init=init), kernel
    report = check(*sources, gates="CMP-01,CMP-02", level="general", fail_fast=True)
    assert report.verdict == verdict, str(report)


SCORES = """
import triton
import triton.language as tl

@triton.jit
def score(q, k, out, n):
    row, column = tl.program_id(0) * 32 + tl.arange(0, 32), tl.program_id(1) * 32 + tl.arange(0, 32)
    at = tl.arange(0, 64)
    left = tl.load(q + row[:, None] * 64 + at, row[:, None] < n, 0)
    right = tl.load(k + column * 64 + at[:, None], column < n, 0)
    tl.store(out + row[:, None] * n + column, tl.dot(left, right), (row[:, None] < n) & (column < n))

class Scores(torch.autograd.Function):
    @staticmethod
    def forward(ctx, q, k):
        ctx.save_for_backward(q, k)
        out = q.new_empty(len(q), len(q))
        score[(triton.cdiv(len(q), 32),) * 2](q.contiguous(), k.contiguous(), out, len(q))
        return out

    @staticmethod
    def backward(ctx, given):
        q, k = ctx.saved_tensors
        return given @ k, given.T @ q
"""
# What is done with the scores, and a change that makes it wrong.
NEAR_TIES = {
    "attention": ("({} / 8).softmax(1) @ self.v(x)", ("/ 8", "/ 7.9")),
    "an index": ("{}.argmax(1)", (".argmax", "[:, :-1].argmax")),
    "a route": ("self.v(x)[{}.argmax(1)]", (".argmax", "[:, :-1].argmax")),
    "a gradient": ("{}.relu() @ self.v(x)", ("relu()", "clamp(min=0.01)")),
    "a clamp": ("F.gelu(F.hardtanh(torch.cat([{} * 8192, self.v(x) - 1e9], 1).T, -2, 2)).detach()", ("-2, 2", "-1, 2")),
    "a wide clamp": ("F.gelu(F.hardtanh({} * 16, -2, 2))", ("-2, 2", "-1, 2")),
    "a spike": ("F.gelu(F.hardtanh({} * 4096, -2, 2))", ("-2, 2", "-2, 0")),
}


def check_in_tf32(name, seed, change=("", ""), scores=SCORES, gates="CMP-01,CMP-02"):
    """The projections are in fp32, so no run of the reference rounds the same operands."""
    layers = {"init": "self.q, self.k, self.v = nn.Linear(64, 64), nn.Linear(64, 64), nn.Linear(64, 256)"}
    forward = NEAR_TIES[name][0]
    reference = problem(forward.format("(self.q(x) @ self.k(x).T)"), "torch.rand(n, 64)", "n = 96", **layers)
    kernel = model(forward.replace(*change).format("Scores.apply(self.q(x), self.k(x))"), before=scores, **layers)
    return warpvet.check(reference, kernel, device="sim", gates=gates, seed=seed)


@pytest.mark.parametrize("name, seed", [("attention", 12), ("an index", 0), ("a route", 2), ("a gradient", 1)])
def test_tf32_may_decide_a_near_tie(name, seed):
    report = check_in_tf32(name, seed)
    assert (report.verdict, {one.kind for one in report.findings}) == ("pass", {"tf32"}), str(report)
    assert "wrong-value" in failing_kinds(check_in_tf32(name, seed, NEAR_TIES[name][1]))


def test_a_near_tie_may_explain_some_blocks_and_an_approximation_the_others():
    report = check_in_tf32("a clamp", 8, ("2, 2)", "2, 2), approximate='tanh'"))
    assert (report.verdict, {one.kind for one in report.findings}) == ("pass", {"approximation"}), str(report)
    assert "wrong-value" in failing_kinds(check_in_tf32("a clamp", 8, NEAR_TIES["a clamp"][1]))


@pytest.mark.parametrize("seed", [3, 9, 11])
def test_tf32_may_move_a_value_onto_a_spike_of_the_gradient(seed):
    report = check_in_tf32("a spike", seed)
    assert report.verdict == "pass", str(report)
    wrong = check_in_tf32("a spike", seed, NEAR_TIES["a spike"][1], gates="CMP-01,CMP-03")
    assert "wrong-value" in failing_kinds(wrong), str(wrong)


@pytest.mark.parametrize("name", ["a gradient", "attention", "a wide clamp"])
def test_a_wrong_backward_in_tf32_is_no_near_tie(name):
    halved = SCORES.replace("given.T @ q", "given.T @ q / 2")
    assert "wrong-gradient" in failing_kinds(check_in_tf32(name, 3, scores=halved))


@pytest.mark.parametrize("factor", [2, 9], ids=["by little", "by enough to be drawn again"])
def test_a_gradient_in_tf32_that_is_wrong_only_once_is_no_near_tie(factor):
    once = f"CALLS.append(1)\n        return given @ k * {factor} ** (CALLS == [1]),"
    counted = SCORES.replace("return given @ k,", once)
    assert "wrong-gradient" in failing_kinds(check_in_tf32("a gradient", 1, scores=counted + "CALLS = []\n"))


ATTENTION = """
def product(left, right):
    padded = [F.pad(one, (0, 64 - one.shape[1], 0, 64 - len(one))).contiguous() for one in (left, right.T)]
    return Scores.apply(*padded)[: len(left), : right.shape[1]]

class Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx, scores, v):
        weights = scores.softmax(1)
        out = product(weights, v).clone()
        ctx.save_for_backward(weights, v, out)
        return out

    @staticmethod
    def backward(ctx, given):
        weights, v, out = ctx.saved_tensors
        return weights * (product(given, v.T) - (given * out).sum(1, keepdim=True)), product(weights.T, given)
"""


@pytest.mark.parametrize("softmax", ["x.softmax(1)", "((e := (x - x.amax(1, True).detach()).exp()) / e.sum(1, True))"])
@pytest.mark.parametrize("keys", [1, 24])
def test_a_backward_in_tf32_may_take_the_softmaxs_total_from_the_output(softmax, keys):
    reference = problem(f"{softmax} @ v", f"torch.randn(16, {keys}), torch.randn({keys}, 32)", "", arguments="x, v")
    for total, kinds in ("given * out", set()), ("given * out * 0.9", {"wrong-gradient"}):
        kernel = model(
            "Attention.apply(x, v)", before=SCORES + ATTENTION.replace("given * out", total), arguments="x, v"
        )
        report = warpvet.check(reference, kernel, device="sim", gates="CMP-01,CMP-02", level="stated")
        assert failing_kinds(report) == kinds and report.verdict != "inconclusive", str(report)


def test_a_backward_is_tried_just_past_a_tile():
    before = """
class Triple(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 3

    @staticmethod
    def backward(ctx, given):
        done = len(given) - (len(given) > 64 and len(given) % 64 == 1 and given.shape[1] % 64 == 1)
        return F.pad(given[:done] * 3, (0, 0, 0, len(given) - done))
"""
    report = check(problem("x * 3"), model("Triple.apply(x)", before=before), gates="CMP-01,CMP-02")
    assert failing_kinds(report) == {"wrong-gradient"}, str(report)
