"""A variant that stands for a right run must be one: if it strays, the yardstick grows and faults are missed."""

import pytest
import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from warpvet import sim
from warpvet.worker.reference.variants.variant import Variant

FUNCTIONS = {
    "sum": lambda x: x.sum((0, 2), keepdim=True),
    "mean": lambda x: x.mean(),
    "var": lambda x: x.var(1) + x.var(1, unbiased=False) + x.std(1, correction=2),
    "cumsum": lambda x: x.cumsum(1),
    "norm": lambda x: x / x.norm(dim=-1, keepdim=True) + x.norm(p=1),
    "softmax": lambda x: x.softmax(1) + x.log_softmax(-1) + x.logsumexp(0),
    "layer_norm": lambda x: F.layer_norm(x, x.shape[1:]),
    "rms_norm": lambda x: F.rms_norm(x, x.shape[-1:], eps=1e-5),
    "group_norm": lambda x: F.group_norm(x, 2),
    "instance_norm": lambda x: F.instance_norm(x),
    "batch_norm": lambda x: F.batch_norm(x, x.new_zeros(6), x.new_ones(6), x.new_ones(6), x.new_ones(6), training=True),
    "losses": lambda x: F.mse_loss(x, x.flip(0)) + F.smooth_l1_loss(x, x.flip(1)),
    "cross_entropy": lambda x: F.cross_entropy(x[0], torch.arange(6, device=x.device)),
    "product": lambda x: x @ x.mT,
    "convolution": lambda x: F.conv_transpose1d(F.conv1d(x, x[..., :3]), x[..., :2]),
    "attention": lambda x: F.scaled_dot_product_attention(x[None], x[None], x[None], is_causal=True),
    "pooling": lambda x: F.avg_pool2d(x, 2).mean() + F.adaptive_avg_pool2d(x, 3),
}


def run(name, function, x):
    variant = Variant(name, x.dtype, x.device)
    changed = variant.change_input(x.to(variant.widened or x.dtype, copy=True))
    with torch.no_grad(), variant.applied(torch.nn.Identity()):
        return function(changed)


def relative_error(name, function, x):
    truth = function(x.double())
    result = run(name, function, x)
    assert result.shape == truth.shape
    return float((result - truth).abs().max() / truth.abs().max())


@pytest.fixture
def x(device):
    torch.backends.cudnn.allow_tf32 = False
    return torch.randn(4, 6, 9, generator=torch.Generator().manual_seed(1)).to(device) + 0.5


@pytest.mark.parametrize("function", FUNCTIONS)
def test_right_runs_stay_within_rounding(function, x):
    sums = [f"sum_{order}" for order in ("forward", "reversed", "in_lanes", "typical", "by_warps")]
    for name in ("jitter_up", "jitter_down", "flushed", *sums):
        assert relative_error(name, FUNCTIONS[function], x) < 1e-5, name


def test_the_truth_ignores_casts_to_narrower_types(x):
    result = run("truth", lambda x: x.float().half() / 3 + torch.ones(1, dtype=torch.float32, device=x.device), x)
    assert torch.equal(result, x.double() / 3 + 1)


def test_a_sequential_sum_loses_what_one_total_loses(device):
    terms = torch.tensor([2.0**24] + [1.0] * 64, device=device)
    assert run("sum_forward", torch.sum, terms) == 2**24
    assert run("sum_reversed", torch.sum, terms) == 2**24 + 64


def test_a_sum_by_warps_keeps_one_total_past_a_million_terms(device):
    terms = torch.full([2**21], 2.0**-5, device=device)
    terms[:32] = 2.0**19
    assert run("sum_by_warps", torch.sum, terms) == 2**24
    assert run("sum_forward", torch.sum, terms) > 2**24 + 2**15


@pytest.mark.parametrize("total", [lambda x: x.sum(-1), lambda x: x.cumsum(-1)[:, -1]])
def test_a_typical_sum_errs_as_sequential_ones_do_on_average_and_never_by_luck(total, device):
    terms = torch.rand(200, 5000, generator=torch.Generator().manual_seed(0)).to(device)
    forward, typical = (run(name, total, terms) - total(terms.double()) for name in ("sum_forward", "sum_typical"))
    assert torch.all((typical.abs() / forward.std() - 1).abs() < 0.25)
    whole = (100 * terms).round()
    assert torch.equal(run("sum_typical", total, whole), total(whole))


@pytest.mark.parametrize(
    "product",
    [
        lambda x: x[0, 0] @ x[0, 1],
        lambda x: x[0] @ x[1, 0],
        lambda x: x @ x.mT,
        lambda x: F.linear(x, x[0], x[0, :, 0]),
    ],
)
def test_a_long_product_has_the_bias_of_one_total(product, device):
    terms = torch.randn(2, 3, 131072, generator=torch.Generator().manual_seed(0)).to(device) + 1000
    assert 1e-4 < relative_error("sum_forward", product, terms) < 1e-3
    assert relative_error("sum_forward", product, terms - 1000) < 1e-4


def test_a_typical_sum_of_millions_stays_near(device):
    terms = torch.rand(3_000_000, generator=torch.Generator().manual_seed(0)).to(device)
    assert 1e-7 < relative_error("sum_typical", torch.sum, terms) < 1e-5


@pytest.mark.parametrize("name", ["tf32_truncated", "tf32_rounded"])
def test_tf32_keeps_ten_bits(name, x):
    assert 1e-5 < relative_error(name, FUNCTIONS["product"], x) < 2e-3
    assert relative_error(name, FUNCTIONS["product"], x.half().float()) < 1e-6


def test_tf32s_jitter_is_coarser_and_moves_no_exact_operand(x):
    assert 5e-4 < relative_error("tf32_up", FUNCTIONS["product"], x) < 2e-2
    assert relative_error("tf32_up", FUNCTIONS["product"], x.half().float()) < 1e-6


@triton.jit
def _long_product(a, b, out, terms):
    at, step = tl.arange(0, 16), tl.arange(0, 64)
    total = tl.zeros((16, 16), tl.float32)
    for start in range(0, terms, 64):
        left = tl.load(a + at[:, None] * terms + start + step[None, :])
        total = tl.dot(left, tl.load(b + at[None, :] * terms + start + step[:, None]), total)
    tl.store(out + at[:, None] * 16 + at[None, :], total)


@pytest.mark.parametrize("draw", [torch.rand, torch.randn], ids=["positive", "signed"])
@pytest.mark.parametrize("name, dtype", [("tf32_truncated", torch.float32), ("rounded_operands", torch.float16)])
def test_a_long_product_loses_about_what_tensor_cores_lose(name, dtype, draw):
    # The operands are exact in TF32 too, so the whole error is the total's.
    a, b = draw(2, 16, 1 << 19, generator=torch.Generator().manual_seed(0)).div(4).half().to(dtype)
    truth, given = a.double() @ b.double().T, torch.empty(16, 16)
    with sim.triton_target("sm_90a"):
        _long_product[(1,)](a, b, given, a.size(1), num_warps=1)
    imitated = run(name, lambda a: a @ b.T, a)
    assert 0.3 < (given - truth).abs().max() / (imitated - truth).abs().max() < 3
