"""Tensors of fp8, fp4 and int8 as inputs, weights and outputs. Each right kernel stands beside its wrong twins."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import check, failing_kinds, model, problem

import warpvet
from warpvet.worker.narrow_floats import PACKED, saturated, unpacked
from warpvet.worker.reference.scaled_products import plain_scaled_mm

slow = pytest.mark.slow
E4M3, E5M2 = "torch.float8_e4m3fn", "torch.float8_e5m2"
RANDN = "torch.randn(rows, cols)"
# Keeps the three bits that e4m3 has, so that the cast after it has nothing left to round.
TRUNCATED = "def cut(y):\n    return (y.float().view(torch.int32) & -(1 << 20)).view(torch.float32)"


def per_token(last, scaling="y / scale", largest=448):
    return f"""
        y = x.float()
        scale = y.abs().amax(1, True).clamp(min=1e-6) / {largest}
        y = {scaling}
        return {last}, scale
    """


def to_fp8(values="y", dtype=E4M3, largest=448):
    return f"{values}.clamp(-{largest}, {largest}).to({dtype})"


def to_int8(values="y"):
    return f"{values}.round().clamp(-127, 127).to(torch.int8)"


RECIPROCAL = "y * (1 / scale)"
FP8 = problem(per_token(to_fp8()), RANDN)
FP8_FROM_BF16 = problem(per_token(to_fp8()), RANDN + ".bfloat16()")
INT8 = problem(per_token(to_int8(), largest=127), RANDN)
INT8_FROM_BF16 = problem(per_token(to_int8(), largest=127), RANDN + ".bfloat16()")
IN_BF16 = problem(to_int8("(F.silu(x) * 41)"), RANDN + ".bfloat16()")
STATIC_FP8 = problem(to_fp8("(x * 170)"), RANDN)
STATIC_INT8 = problem(to_int8("(x * 41)"), RANDN)
PRODUCT = problem(
    to_fp8("(x @ w * 9)"), "torch.randn(rows, k), torch.randn(k, 64)", "rows, k = 48, 700", arguments="x, w"
)
WHOLE_PRODUCT = problem(
    "(x.float() @ w.float()).int()",
    "torch.randint(-128, 128, (rows, k), dtype=torch.int8), torch.randint(-128, 128, (k, 16), dtype=torch.int8)",
    "rows, k = 8, 64",
    arguments="x, w",
)
POWER_OF_TWO = problem("(x.abs().amax(1).clamp(min=1e-6) / 448).log2().ceil().exp2().to(torch.float8_e8m0fnu)", RANDN)

RIGHT = {
    "fp8 by a reciprocal": (FP8, per_token(to_fp8(), RECIPROCAL)),
    "fp8 from bf16 by a reciprocal": (FP8_FROM_BF16, per_token(to_fp8(), RECIPROCAL)),
    "int8 from bf16 by a reciprocal": (INT8_FROM_BF16, per_token(to_int8(), RECIPROCAL, 127)),
    "int8 in fp32 where the reference is in bf16": (IN_BF16, to_int8("(F.silu(x.float()) * 41)")),
    "e5m2 in two factors": (
        problem(to_fp8("(x * 21)", E5M2, 57344), RANDN),
        to_fp8("(x.float() * 7 * 3)", E5M2, 57344),
    ),
    "saturating where the reference overflows": (problem(f"(x * 3).to({E4M3})", RANDN), to_fp8("(x * 3)")),
    "a product in another order": (PRODUCT, to_fp8("(x.flip(1) @ w.flip(0) * 9)")),
    "a product of int8": (WHOLE_PRODUCT, "x.int() @ w.int()"),
    "a scale in e8m0": (
        POWER_OF_TWO,
        "(x.abs().amax(1).clamp(min=1e-6) * (1 / 448)).log2().ceil().exp2().to(torch.float8_e8m0fnu)",
    ),
}
WRONG = {
    "fp8 with a scale that is off by 1/448": (FP8, per_token(to_fp8(), "y / scale * (447 / 448)")),
    "fp8 from bf16 with that scale": (FP8_FROM_BF16, per_token(to_fp8(), "y / scale * (447 / 448)")),
    "fp8 truncated": (FP8, per_token(to_fp8("cut(y)"))),
    "fp8 rounded twice": (FP8, per_token(to_fp8("y.bfloat16()"))),
    "fp8 a step off in one column": (FP8, per_token(to_fp8("torch.cat([y[:, :1] * 1.125, y[:, 1:]], 1)"))),
    "int8 with a scale of 128": (INT8, per_token(to_int8(), "y / scale * (128 / 127)", 127)),
    "int8 truncated": (INT8, per_token("y.to(torch.int8)", largest=127)),
    "int8 truncated in bf16": (IN_BF16, to_int8("(F.silu(x.float()) * 41).trunc()")),
    "int8 not saturated": (STATIC_INT8, "(x * 41).round().int().to(torch.int8)"),
    "int8 not saturated in bf16": (IN_BF16, "(F.silu(x) * 41).round().int().to(torch.int8)"),
    "fp8 not saturated": (STATIC_FP8, f"(x * 170).to({E4M3})"),
    "fp8 saturated at AMD's 240": (STATIC_FP8, to_fp8("(x * 170)", largest=240)),
    "a product truncated": (PRODUCT, to_fp8("cut(x @ w * 9)")),
    "a product of int8 without its last term": (WHOLE_PRODUCT, "x[:, :-1].int() @ w[:-1].int()"),
    "a scale in e8m0 that is rounded to the nearest": (
        POWER_OF_TWO,
        "(x.abs().amax(1).clamp(min=1e-6) / 448).to(torch.float8_e8m0fnu)",
    ),
}
QUICK = {"fp8 from bf16 by a reciprocal", "int8 truncated", "fp8 truncated"}


def cases(table):
    return [pytest.param(*case, id=name, marks=() if name in QUICK else slow) for name, case in table.items()]


def kernel(reference, body):
    return model(body, arguments="x, w" if "self, x, w" in reference else "x", before=TRUNCATED)


@pytest.mark.parametrize(("reference", "body"), cases(RIGHT))
def test_a_right_quantiser_passes(reference, body):
    report = check(reference, kernel(reference, body), gates="CMP-01,ORD-01,ORD-03")
    assert report.verdict == "pass", str(report)


@pytest.mark.parametrize(("reference", "body"), cases(WRONG))
def test_a_wrong_quantiser_fails_on_ordinary_values_in_its_own_dtype(reference, body):
    report = check(reference, kernel(reference, body), gates="CMP-01", level="stated", fail_fast=True)
    assert failing_kinds(report) & {"wrong-value", "new-nonfinite"}, str(report)


SCALED = problem(
    "torch._scaled_mm(a, b.T, sa, sb, out_dtype=torch.bfloat16)",
    f"torch.randn(m, k).to({E4M3}), torch.randn(n, k).to({E4M3}), torch.rand(m, 1), torch.rand(1, n)",
    "m, n, k = 8, 32, 64",
    arguments="a, b, sa, sb",
)


@slow
@pytest.mark.parametrize(("scales", "verdict"), [("sa * sb", "pass"), ("sa * sb[:, :1]", "fail")])
def test_a_reference_may_call_scaled_mm_with_scales_that_only_a_gpu_takes(scales, verdict):
    body = f"(a.float() @ b.float().T * {scales}).bfloat16()"
    report = check(SCALED, model(body, arguments="a, b, sa, sb"), level="stated")
    assert report.verdict == verdict, str(report)


@slow
@pytest.mark.parametrize("weight", [f"torch.randn(96, 8).to({E4M3})", "torch.randint(-127, 128, (96, 8)).char()"])
@pytest.mark.parametrize(("rows", "verdict"), [("", "pass"), (".roll(1, 0)", "fail")])
def test_weights_keep_their_type_when_the_inputs_change_theirs(weight, rows, verdict):
    init = f"self.w = nn.Parameter({weight}, requires_grad=False)"
    reference = problem("(x.float() @ self.w.float()).to(x.dtype)", "torch.randn(rows, 96)", "rows = 4", init=init)
    body = f"assert self.w.itemsize == 1\nreturn (x.float() @ self.w.float(){rows}).to(x.dtype)"
    report = check(reference, model(body, init=init), gates="CMP-01,CMP-02,PRC-01", deny="refusal")
    assert report.verdict == verdict, str(report)


@slow
@pytest.mark.parametrize(
    ("body", "gate", "kind"),
    [
        ("y = x.float() * 3\nx.view(torch.uint8).zero_()\nreturn y", "MEM-03", "changed-input"),
        (
            "x.as_strided(x.shape, (x.size(1), 1) if x.stride(1) == 2 else x.stride()).float() * 3",
            "LAY-01",
            "wrong-value",
        ),
    ],
)
def test_an_input_of_fp8_is_watched_and_laid_out_as_any_other(body, gate, kind):
    report = check(problem("x.float() * 3", f"{RANDN}.to({E4M3})"), model(body), gates=gate)
    assert kind in failing_kinds(report), str(report)


@slow
@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e8m0fnu, torch.int8, PACKED])
def test_examples_may_be_of_eight_bits(dtype, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = torch.randn(6, 40, generator=torch.Generator().manual_seed(0)) * 30
    example = values.char().view(PACKED) if dtype == PACKED else values.to(dtype)
    options = {"device": "cpu", "allow": "no-kernel", "gates": "CMP-01,CMP-03,LAY-01,EXC-01,MEM-03", "deny": "refusal"}
    warpvet.assert_conforms(lambda x: unpacked(x) / 4, lambda x: unpacked(x) * 0.25, [example], **options)
    with pytest.raises(AssertionError, match="wrong-value"):
        warpvet.assert_conforms(
            lambda x: unpacked(x) / 4.1, lambda x: unpacked(x) * 0.25, [example], fail_fast=True, **options
        )


TRITON = """
    import triton
    import triton.language as tl

    @triton.jit
    def quantise(x, q, scales, n, BLOCK: tl.constexpr):
        at = tl.program_id(0).to(tl.int64) * n + tl.arange(0, BLOCK)
        inside = tl.arange(0, BLOCK) < n
        y = tl.load(x + at, inside, 0).to(tl.float32)
        scale = tl.maximum(tl.max(tl.abs(y)), 1e-6) / 448
        tl.store(q + at, (y * ({} / scale)).to(tl.float8e4nv), inside)
        tl.store(scales + tl.program_id(0), scale)
"""
LAUNCH = f"""
    q, scales = torch.empty_like(x, dtype={E4M3}), x.new_empty(len(x), 1, dtype=torch.float32)
    quantise[(len(x),)](x, q, scales, x.size(1), triton.next_power_of_2(x.size(1)))
    return q, scales
"""


@slow
@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (0.999, "fail")])
def test_a_triton_quantiser_on_the_simulator(factor, verdict):
    source = model(LAUNCH, before=TRITON.format(factor))
    report = warpvet.check(FP8_FROM_BF16, source, device="sim", level="stated", fail_fast=True)
    assert report.verdict == verdict, str(report)
    assert failing_kinds(report) <= {"wrong-value"}


GEMM = """
    import triton
    import triton.language as tl

    @triton.jit
    def gemm(a, b, out, K, SCALE: tl.constexpr, CARRY: tl.constexpr):
        rows, k = tl.arange(0, 64), tl.arange(0, 128)
        total = tl.zeros([64, 64], tl.float32)
        for start in range(0, K, 128):
            left = tl.load(a + rows[:, None] * K + start + k[None, :])
            right = tl.load(b + rows[None, :] * K + start + k[:, None])
            total = tl.dot(left, right, total, max_num_imprecise_acc=CARRY)
        tl.store(out + rows[:, None] * 64 + rows[None, :], (total * SCALE).to(out.dtype.element_ty))
"""


@slow
@pytest.mark.parametrize(
    ("dtype", "length", "scale", "carry", "verdict"),
    [
        ("torch.float32", 256, 1, 128, "pass"),
        ("torch.float32", 256, 1.02, 128, "fail"),
        (E4M3, 256, 1, 128, "pass"),
        (E4M3, 256, 1.02, 128, "fail"),
        ("torch.float32", 4096, 1, 128, "pass"),
        ("torch.float32", 4096, 1, None, "fail"),
    ],
)
def test_fp8_tensor_cores_may_keep_a_short_total_only_for_a_short_sum(dtype, length, scale, carry, verdict):
    product = "(a.float() @ b.float().T)"
    operand = f"torch.rand(64, {length}).to({E4M3})"
    reference = problem(to_fp8(product) if dtype == E4M3 else product, f"{operand}, {operand}", "", arguments="a, b")
    launch = f"""
        out = a.new_empty(64, 64, dtype={dtype})
        gemm[(1,)](a, b, out, a.size(1), {scale}, {carry})
        return out
    """
    source = model(launch, arguments="a, b", before=GEMM)
    options = {"gates": "CMP-01", "level": "stated", "fail_fast": True}
    options["requires"] = [f"{name}.shape[{axis}] == {size}" for name in "ab" for axis, size in enumerate((64, length))]
    report = warpvet.check(reference, source, device="sim", **options)
    assert report.verdict == verdict and failing_kinds(report) <= {"wrong-value"}, str(report)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.floats(width=32), st.sampled_from([torch.float8_e4m3fn, torch.float8_e5m2]))
def test_a_saturated_cast_keeps_finite_values_finite_and_changes_no_other(value, dtype):
    values = torch.tensor([value])
    got, plain = saturated(values, dtype).float(), values.to(dtype).float()
    overflows = values.isfinite() & ~plain.isfinite()
    wanted = torch.where(overflows, values.sign() * torch.finfo(dtype).max, plain)
    torch.testing.assert_close(got, wanted, rtol=0, atol=0, equal_nan=True)


def test_the_plain_scaled_product_is_the_librarys():
    a, b = (torch.randn(32, 48, generator=torch.Generator().manual_seed(i)).to(torch.float8_e4m3fn) for i in (0, 1))
    arguments = a, b.T, torch.tensor(0.5), torch.tensor(3.0)
    wanted = torch._scaled_mm(*arguments, out_dtype=torch.float32)
    torch.testing.assert_close(plain_scaled_mm(*arguments, out_dtype=torch.float32), wanted)


def test_block_scales_of_fp4_are_read_from_their_tiles():
    # Each byte holds 1 and 0.5, so a block of 16 adds up to 10 in a product with itself.
    matrix = torch.full((128, 64), 0x12, dtype=torch.uint8).view(PACKED)
    ones, scales = torch.ones(1024), torch.zeros(1024)
    row, block = 70, 5
    scales[block // 4 * 512 + row % 32 * 16 + row // 32 * 4 + block % 4] = 2
    narrow = [one.to(torch.float8_e4m3fn) for one in (scales, ones)]
    product = plain_scaled_mm(matrix, matrix.T, *narrow, out_dtype=torch.float32)
    assert product[:, 0].nonzero().tolist() == [[row]] and product[row, 0] == 20
