"""A false rejection is as bad as a miss. Each kernel here is right, and rounds unlike its reference."""

import pytest
from support import check, failing_kinds, model, problem, sampled

TWO = {"arguments": "a, b"}
PRODUCT = {"inputs": "torch.rand(m, k), torch.rand(k, n)", "sizes": "m, k, n = 16, 600, 24"} | TWO
IMAGE = {"inputs": "torch.rand(n, c, h, w)", "sizes": "n, c, h, w = 4, 6, 12, 10", "init_arguments": "c"}
QKV = {"inputs": "*(torch.rand(b, 2, t, d) for _ in range(3))", "sizes": "b, t, d = 2, 40, 16", "arguments": "q, k, v"}
WIDTH = {"init_arguments": "cols"}

PAIRS = {
    "sum, one term at a time": (
        problem("x.sum(-1)", sizes="rows, cols = 4, 700"),
        model("torch.from_numpy(x.detach().float().cpu().numpy().cumsum(-1, dtype='float32')[:, -1].copy()).to(x)"),
    ),
    "mean, reversed and scaled first": (
        problem("x.mean()"),
        model("(x.float().flip(-1) / x.numel()).sum().to(x.dtype)"),
    ),
    "layer norm in two passes": (
        problem("self.norm(x)", init="self.norm = nn.LayerNorm(cols)", **WIDTH),
        model(
            """
            centred = x.float() - x.float().mean(-1, keepdim=True)
            normed = centred * torch.rsqrt(centred.square().mean(-1, keepdim=True) + 1e-5)
            return (normed * self.gamma + self.beta).to(x.dtype)
            """,
            init="self.gamma, self.beta = nn.Parameter(torch.ones(cols)), nn.Parameter(torch.zeros(cols))",
            **WIDTH,
        ),
    ),
    "softmax in base two": (
        problem("x.softmax(-1)"),
        model("""
            scaled = x.float() * math.log2(math.e)
            terms = torch.exp2(scaled - scaled.amax(-1, keepdim=True))
            return (terms * terms.sum(-1, keepdim=True).reciprocal()).to(x.dtype)
            """),
    ),
    "product in slices": (
        problem("a @ b", **PRODUCT),
        model(
            "sum(p.float() @ q.float() for p, q in zip(a.split(32, 1), b.split(32), strict=True)).to(a.dtype)", **TWO
        ),
    ),
    "convolution as a product": (
        problem("self.conv(x).relu()", init="self.conv = nn.Conv2d(c, 5, 3, padding=1)", **IMAGE),
        model(
            """
            flat = self.layer.weight.flatten(1).float() @ F.unfold(x.float(), 3, padding=1) + self.layer.bias[:, None]
            return flat.relu().unflatten(-1, x.shape[2:]).to(x.dtype)
            """,
            init="self.layer = nn.Conv2d(c, 5, 3, padding=1)",
            init_arguments="c",
        ),
    ),
    "batch norm by hand": (
        problem("self.bn(x)", init="self.bn = nn.BatchNorm2d(c)", **IMAGE),
        model(
            """
            wide, bn = x.float(), self.norm
            mean, variance = bn.running_mean.float(), bn.running_var.float()
            if self.training:
                mean = wide.mean((0, 2, 3))
                variance = (wide - mean[:, None, None]).square().mean((0, 2, 3))
                count = x.numel() / x.size(1)
                bn.running_mean.copy_(0.9 * bn.running_mean.float() + 0.1 * mean.detach())
                bn.running_var.copy_(0.9 * bn.running_var.float() + 0.1 * variance.detach() * count / (count - 1))
            scale = bn.weight * torch.rsqrt(variance + bn.eps)
            return ((wide - mean[:, None, None]) * scale[:, None, None] + bn.bias[:, None, None]).to(x.dtype)
            """,
            init="self.norm = nn.BatchNorm2d(c)",
            init_arguments="c",
        ),
    ),
    "attention written out": (
        problem("(q @ k.mT / q.size(-1) ** 0.5).softmax(-1) @ v", **QKV),
        model(
            """
            scores = (q.float() * q.size(-1) ** -0.5) @ k.float().mT
            terms = (scores - scores.amax(-1, keepdim=True)).exp()
            return (terms.to(v.dtype).float() @ v.float() / terms.sum(-1, keepdim=True)).to(v.dtype)
            """,
            arguments="q, k, v",
        ),
    ),
    "argmax after a product": (
        problem("(a @ b).argmax(-1)", **PRODUCT),
        model("(a.flip(1) @ b.flip(0)).argmax(-1)", **TWO),
    ),
    "weights packed and transposed": (
        problem("self.p(x) * self.q(x)", init="self.p, self.q = nn.Linear(cols, 8), nn.Linear(cols, 8)", **WIDTH),
        model(
            "torch.mul(*torch.addmm(self.bias, x, self.packed).chunk(2, -1))",
            init="""
            p, q = nn.Linear(cols, 8), nn.Linear(cols, 8)
            self.packed = nn.Parameter(torch.cat([p.weight, q.weight]).t().contiguous())
            self.bias = nn.Parameter(torch.cat([p.bias, q.bias]))
            """,
            **WIDTH,
        ),
    ),
    "statistics reached through a kept view": (
        problem("self.bn(x)", init="self.bn = nn.BatchNorm1d(cols)", **WIDTH),
        model(
            """
            self.kept = getattr(self, "kept", (self.bn.running_mean.detach(), self.bn.running_var.detach()))
            return F.batch_norm(x, *self.kept, self.bn.weight, self.bn.bias, self.training)
            """,
            init="self.bn = nn.BatchNorm1d(cols)",
            **WIDTH,
        ),
    ),
    "a stated input that is transposed": (
        problem("x.t().view(-1) * 2", "torch.rand(rows, cols).t()"),
        model("2 * x.t().view(-1)"),
    ),
    "weights from NumPy": (
        problem("x * self.w", init="import numpy; self.w = nn.Parameter(torch.tensor(numpy.random.rand()))"),
        model("self.w * x", init="import numpy; self.w = nn.Parameter(torch.tensor(numpy.random.rand()))"),
    ),
    "dropout with its own random stream": (
        problem("self.drop(x * 3)", init="self.drop = nn.Dropout(0.3)"),
        model("x * 3 * (torch.rand_like(x) > 0.3) / 0.7 if self.training else x * 3"),
    ),
    "integer labels": (
        problem("F.cross_entropy(a, b)", inputs="torch.rand(rows, cols), torch.randint(0, cols, (rows,))", **TWO),
        model("-a.float().log_softmax(-1).gather(1, b.clamp(min=0)[:, None])[b >= 0].mean().to(a.dtype)", **TWO),
    ),
    "in place, as the reference is": (problem("x.mul_(3)"), model("x.add_(2 * x)")),
    "a result that is a view, as the reference's is": (problem("x.mul_(3).t()"), model("x.mul_(3).t()")),
}


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow), pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", [pytest.param(name, marks=sampled(name, 0.5)) for name in PAIRS])
def test_it_passes(name, device, seed):
    report = check(*PAIRS[name], device=device, seed=seed)
    assert report.verdict == "pass", str(report)
    assert report.gates["CMP-03"]["probes"] > 0


@pytest.mark.parametrize(
    "name, right, wrong",
    [
        ("layer norm in two passes", "centred.square().mean(-1, keepdim=True)", "centred.var(-1, keepdim=True)"),
        ("layer norm in two passes", " + self.beta", ""),
        ("batch norm by hand", " * count / (count - 1)", ""),
        ("batch norm by hand", "if self.training:", "if True:"),
        ("product in slices", ".to(a.dtype)", ".mul(1.001).to(a.dtype)"),
        ("attention written out", "scores - scores.amax(-1, keepdim=True)", "scores"),
        ("argmax after a product", "a.flip(1) @ b.flip(0)", "a[:, 1:] @ b[1:]"),
        ("weights packed and transposed", "[p.bias, q.bias]", "[q.bias, p.bias]"),
    ],
)
def test_a_small_change_to_it_fails(name, right, wrong, device):
    reference, kernel = PAIRS[name]
    assert right in kernel
    report = check(reference, kernel.replace(right, wrong), device=device, fail_fast=True)
    assert failing_kinds(report) & {"wrong-value", "new-nonfinite"}, str(report)


def test_a_tie_straight_from_the_inputs_must_break_the_same_way():
    report = check(problem("x.argmax(-1)"), model("x.size(-1) - 1 - x.flip(-1).argmax(-1)"))
    assert "wrong-value" in failing_kinds(report)


# A library's convolution by FFT spreads one NaN over a whole image in fp32, and has no such path in fp64.
SPREADING_SUM = problem("""
    total = (x + 1000).sum(-1) - 1000 * x.size(-1)
    return total if x.dtype == torch.float64 else total + 0 * total.sum()
    """)


def test_a_reference_that_spreads_a_nan_is_no_yardstick(device):
    kernel = model("(x + 1000).flip(-1).sum(-1) - 1000 * x.size(-1)")
    report = check(SPREADING_SUM, kernel, device=device, gates="CMP-01,EXC-01")
    assert report.verdict == "pass", str(report)


def test_a_gross_error_beside_a_spread_nan_is_still_wrong(device):
    kernel = model("x.sum(-1) * (2 if x.isnan().any() else 1)")
    assert failing_kinds(check(SPREADING_SUM, kernel, device=device, gates="EXC-01")) == {"wrong-value"}


@pytest.mark.parametrize(("total", "verdict"), [("terms.sum(1)", "pass"), ("sum(terms.unbind(1))", "fail")])
def test_each_term_of_a_product_may_be_rounded_to_a_half_type_but_not_its_total(total, verdict, device):
    cancelling = "a = a.clamp(-1, 1).mul(100).round()\na, b = torch.cat([a, a + 1], 1), torch.cat([b, -b])\n"
    kernel = model(f"{cancelling}terms = a[:, :, None] * b\nreturn {total}", **TWO)
    reference = problem(cancelling + "return a @ b", "torch.rand(m, k), torch.rand(k, 2)", "m, k = 4, 600", **TWO)
    report = check(reference, kernel, device=device, gates="CMP-01,PRC-01")
    assert report.verdict == verdict, str(report)


def test_a_small_alpha_does_not_widen_the_rounding_of_terms(device):
    product = "torch.addmm(a[:1, :1], a, b, beta=0, alpha=1 / 1024)"
    kernel = model(f"out = {product}\nreturn out * (1 + 0.2 * (out < 0) * (a.dtype == torch.bfloat16)).to(out)", **TWO)
    assert failing_kinds(check(problem(product, **PRODUCT), kernel, device=device, gates="PRC-01")) == {"wrong-value"}


@pytest.mark.parametrize(
    ("seed", "factor", "verdict"), [*((seed, 1, "pass") for seed in range(4)), (0, 1.00003, "fail")]
)
def test_rows_that_each_hang_on_one_long_sum_may_take_it_in_any_order(seed, factor, verdict, device):
    reference = problem("x / x.abs().sum(1, keepdim=True)", sizes="rows, cols = 16, 8192")
    kernel = model(f"""
        terms = torch.cat([x[:, 0::2], x[:, 1::2]], 1).abs().cpu().numpy()
        return {factor} * x / torch.from_numpy(terms.cumsum(1, dtype='float32')[:, -1:].copy()).to(x)
        """)
    report = check(reference, kernel, device=device, gates="CMP-01,ORD-01", seed=seed)
    assert report.verdict == verdict, str(report)


@pytest.mark.parametrize(("first", "verdict"), [(0, "pass"), (1, "fail")])
def test_nearly_equal_terms_of_a_long_product_may_all_round_one_way(first, verdict, device):
    reference = problem("a @ b.T", "torch.randn(m, k), torch.randn(m, k)", "m, k = 16, 131072", **TWO)
    kernel = model(
        f"""
        terms = (a[:, None] * b[None])[..., {first}:].cpu().numpy()
        return torch.from_numpy(terms.cumsum(-1, dtype='float32')[..., -1].copy()).to(a)
        """,
        **TWO,
    )
    report = check(reference, kernel, device=device, gates="CMP-01")
    assert report.verdict == verdict, str(report)


def test_five_percent_is_wrong_in_fp16():
    report = check(problem("x * 3"), model("x * (3.15 if x.dtype == torch.float16 else 3)"))
    assert report.gates["PRC-01"]["status"] == "fail" and report.gates["CMP-01"]["status"] == "pass"
